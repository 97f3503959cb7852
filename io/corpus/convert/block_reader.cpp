#include "io/corpus/convert/block_reader.hpp"

#include "io/corpus/parse/lines.hpp"
#include "io/corpus/parse/tfrecord.hpp"

namespace megatrain {
namespace {

/// A start of a record is known by this many bytes, so where a read happened to end does not matter.
constexpr int64_t lookahead = 256;

/// `bytes` begin one before the place in question.
bool starts_record(std::string_view bytes, const Syntax& syntax) {
  if (syntax.format == CorpusFormat::tfrecord) return starts_tfrecord(bytes.substr(1));
  if (bytes[0] != '\n' && (bytes[0] != '\r' || bytes[1] == '\n')) return false;
  if (syntax.format == CorpusFormat::json_lines) return true;
  const std::string_view line = without_indent(without_byte_order_mark(bytes.substr(1, lookahead)));
  if (syntax.format == CorpusFormat::fasta) return line.starts_with('>');
  if (syntax.text.documents == DocumentUnit::paragraph) return line.starts_with('\n') || line.starts_with('\r');
  return syntax.text.documents == DocumentUnit::line;
}

[[noreturn]] void throw_too_long(const FileBlock& block, const Syntax& syntax) {
  int64_t start =
      std::min(BlockReader::block_bytes - block.offset % BlockReader::block_bytes, std::ssize(block.bytes) - 1);
  while (start > 0 && !starts_record(std::string_view(block.bytes).substr(start - 1), syntax)) --start;
  const bool can_split = syntax.format == CorpusFormat::text && syntax.text.documents != DocumentUnit::line;
  throw BadRecord(block.offset + start, "the {} is longer than the limit of {} bytes.{}",
                  can_split                                                                          ? "document"
                  : syntax.format == CorpusFormat::text || syntax.format == CorpusFormat::json_lines ? "line"
                                                                                                     : "record",
                  fmt::group_digits(most_record_bytes),
                  can_split ? " Make each line a document, with data.documents = \"line\" or --documents line." : "");
}

int64_t line_at(ByteStream& stream, int64_t offset) {
  int64_t line = 1;
  std::string bytes;
  for (bool more = true, after_return = false; more && offset > 0; offset -= std::ssize(bytes)) {
    bytes.clear();
    more = stream.append_to(bytes, std::min(offset, BlockReader::block_bytes));
    line += count_line_ends(bytes, after_return);
    after_return = bytes.ends_with('\r');
  }
  return line;
}

int64_t tfrecord_at(ByteStream& stream, int64_t offset) {
  std::string bytes;
  for (int64_t record = 0;; ++record, bytes.clear()) {
    if (offset < tfrecord_header_bytes || !stream.append_to(bytes, tfrecord_header_bytes) || !starts_tfrecord(bytes))
      return record;
    const int64_t rest = value_at<int64_t>(bytes, 0) + tfrecord_footer_bytes;
    offset -= tfrecord_header_bytes + rest;
    if (offset < 0 || !stream.append_to(bytes, rest)) return record;
  }
}

}  // namespace

void FileBlock::parse(FunctionRef<void()> parser) const {
  try {
    parser();
  } catch (BadRecord& bad) {
    bad.offset += offset;
    throw;
  }
}

BlockReader::BlockReader(const fs::path& path, const Syntax& syntax)
    : BlockReader(path, syntax, {0, static_cast<int64_t>(fs::file_size(path))}) {}

BlockReader::BlockReader(const fs::path& path, const Syntax& syntax, Range share)
    : syntax_(syntax), file_bytes_(static_cast<int64_t>(fs::file_size(path))), stream_(path) {
  const int64_t unit =
      stream_.is_compressed() ? std::max<int64_t>(ceil_div(file_bytes_, most_readers_if_compressed), 1) : block_bytes;
  const int64_t first = round_up(share.first, unit);
  share_ = {first, round_up(share.end(), unit) - first};
  more_ = share_.count > 0;
  if (more_ && first > 0 && !stream_.is_compressed()) seek_to_share();
}

int64_t BlockReader::owner() const {
  return stream_.is_compressed() ? std::min(stream_.consumed(), file_bytes_ - 1) : ahead_.offset;
}

void BlockReader::seek_to_share() {
  ahead_.offset = share_.first - 1;
  stream_.seek(ahead_.offset);
  for (int64_t start = -1; start < 0 && ahead_.offset < share_.end();) {
    start = read_to_record(ahead_.bytes, 1, block_bytes);
    const int64_t passed = start < 0 ? std::ssize(ahead_.bytes) - lookahead - 1 : start;
    ahead_.bytes.erase(0, passed);
    ahead_.offset += passed;
  }
}

int64_t BlockReader::read_to_record(std::string& bytes, int64_t from, int64_t most) {
  const bool is_cut = syntax_.format != CorpusFormat::text || syntax_.text.documents != DocumentUnit::file;
  const bool at_any_byte = syntax_.format == CorpusFormat::tfrecord;
  for (int64_t at = from, wanted = 1 << 12;; wanted = std::min(2 * wanted, block_bytes)) {
    const std::string_view view = bytes;
    for (const int64_t end = std::ssize(view) - (more_ ? lookahead : 0); is_cut && at < end; ++at) {
      if ((at_any_byte || view[at - 1] == '\n' || view[at - 1] == '\r') && starts_record(view.substr(at - 1), syntax_))
        return at;
    }
    if (!more_) return std::ssize(bytes);
    if (std::ssize(bytes) > most) return -1;
    more_ = stream_.append_to(bytes, std::max<int64_t>(from - std::ssize(bytes), 0) + wanted);
  }
}

void BlockReader::cut(FileBlock& block) {
  block.offset = ahead_.offset;
  block.bytes = ahead_.bytes;
  const int64_t from = block_bytes - block.offset % block_bytes;
  const int64_t end = read_to_record(block.bytes, from, from + most_record_bytes + lookahead);
  if (end < 0 || end > from + most_record_bytes) throw_too_long(block, syntax_);
  ahead_.offset += end;
  ahead_.bytes.assign(block.bytes, end);
  block.bytes.resize(end);
}

bool BlockReader::next(FileBlock& block) {
  while ((more_ || !ahead_.bytes.empty()) && owner() < share_.end()) {
    const bool is_mine = owner() >= share_.first;
    cut(block);
    if (is_mine && !block.bytes.empty()) return true;
  }
  return false;
}

void throw_with_place(const fs::path& path, CorpusFormat format, const BadRecord& bad) {
  ByteStream stream(path);
  if (format == CorpusFormat::tfrecord)
    throw InputError("{}: record {}: {}", path.string(), tfrecord_at(stream, bad.offset), bad.what());
  throw InputError("{}:{}: {}", path.string(), line_at(stream, bad.offset), bad.what());
}

void for_each_block(const fs::path& path, const Syntax& syntax, FunctionRef<void(const FileBlock&)> parser) {
  try {
    FileBlock block;
    for (BlockReader reader(path, syntax); reader.next(block);) block.parse([&] { parser(block); });
  } catch (const BadRecord& bad) {
    throw_with_place(path, syntax.format, bad);
  }
}

}  // namespace megatrain
