#pragma once

#include <string>

#include "io/files.hpp"

namespace megatrain {

/// The contents of a file that is plain, gzip or zstd.
class ByteStream {
 public:
  explicit ByteStream(const fs::path& path);
  ~ByteStream();

  bool is_compressed() const { return decoder_ != nullptr; }
  /// Appends `count` bytes, or fewer at the end and then gives false. Damage is a BadRecord at the bytes given so far.
  bool append_to(std::string& bytes, size_t count);
  /// In a plain file only.
  void seek(int64_t position) { position_ = position; }
  /// How much of the file has been used, in its own bytes.
  int64_t consumed() const { return decoder_ ? input_end_ - std::ssize(unused_) : position_; }

  class Decoder;

 private:
  size_t decode(std::span<char> output);

  Descriptor file_;
  int64_t position_ = 0;  ///< in the contents
  std::unique_ptr<Decoder> decoder_;
  bool sound_ = true;  ///< damage is thrown once a byte past it is asked for
  std::string input_;
  std::string_view unused_;  ///< the end of `input_`
  int64_t input_end_ = 0;    ///< in the file
};

}  // namespace megatrain
