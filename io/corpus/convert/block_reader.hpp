#pragma once

#include "io/corpus/convert/byte_stream.hpp"
#include "io/corpus/parse/syntax.hpp"

namespace megatrain {

/// Whole records of one file.
struct FileBlock {
  int64_t offset = 0;  ///< in the file's contents
  std::string bytes;

  /// Runs a parser of `bytes`, and makes the offset of its BadRecord the file's.
  void parse(FunctionRef<void()> parser) const;
};

/// Cuts a file at the first record that starts at or after each multiple of `block_bytes`. The blocks are therefore
/// the same however many readers share the file, and so is whatever is made of them.
class BlockReader {
 public:
  static constexpr int64_t block_bytes = 1 << 19;
  /// Each reader of a compressed file must decode all that comes before its share.
  static constexpr int64_t most_readers_if_compressed = 16;

  /// Reads the blocks that belong to `share` of the file's own bytes. Shares that tile the file give each block once.
  BlockReader(const fs::path& path, const Syntax& syntax, Range share);
  BlockReader(const fs::path& path, const Syntax& syntax);

  /// Gives false at the end. A damaged stream, or a record past the limit, is a BadRecord.
  bool next(FileBlock& block);
  /// Of the share, in the file's own bytes.
  int64_t done() const { return share_.overlap({0, stream_.consumed()}).count; }

 private:
  /// The byte of the file that the next block belongs to.
  int64_t owner() const;
  void cut(FileBlock& block);
  /// The first start of a record in `bytes` at or after `from`, which is not 0, reading more as needed. It is their
  /// end if the file ends first, and -1 if they grow past `most` first.
  int64_t read_to_record(std::string& bytes, int64_t from, int64_t most);
  void seek_to_share();

  Syntax syntax_;
  Range share_;
  int64_t file_bytes_;
  ByteStream stream_;
  bool more_ = true;
  FileBlock ahead_;  ///< what has been read of the next block
};

/// Throws `bad` as an InputError with the file and the line or record, which it counts by reading the file again.
[[noreturn]] void throw_with_place(const fs::path& path, CorpusFormat format, const BadRecord& bad);

/// Gives each block of a file to a parser, and throws errors with their place.
void for_each_block(const fs::path& path, const Syntax& syntax, FunctionRef<void(const FileBlock&)> parser);

}  // namespace megatrain
