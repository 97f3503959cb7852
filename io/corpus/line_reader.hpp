#pragma once

#include <zlib.h>

#include <optional>
#include <string_view>
#include <vector>

#include "io/files.hpp"

namespace megatrain {

/// The lines of a file, plain or gzip, with any kind of line end and without UTF-8 byte-order marks.
class LineReader {
 public:
  /// A line longer than `most_bytes` is an InputError, and so is a damaged gzip stream.
  LineReader(const fs::path& path, int64_t most_bytes);

  /// It lasts until the next call.
  std::optional<std::string_view> next();

  /// "file:line" of the last line given.
  std::string where() const;
  int64_t line_number() const { return line_; }
  /// How much of the file has been read, from 0 to 1.
  double fraction_read() const;

 private:
  /// Moves what is unread to the front and reads more. Gives false at the end of the file.
  bool refill();

  fs::path path_;
  int64_t most_bytes_;
  Owned<gzFile, gzclose> file_;
  std::vector<char> buffer_;
  size_t begin_ = 0, end_ = 0;  ///< what is unread
  int64_t line_ = 0;
  bool after_return_ = false;
};

}  // namespace megatrain
