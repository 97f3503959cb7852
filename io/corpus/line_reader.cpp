#include "io/corpus/line_reader.hpp"

#include <cstring>

#include "core/error.hpp"

namespace megatrain {

LineReader::LineReader(const fs::path& path, int64_t most_bytes)
    : path_(path), most_bytes_(most_bytes), buffer_(1 << 18) {
  require_input_file(path);
  file_.reset(gzopen(path.c_str(), "rb"));
  if (!file_) throw InputError("{}: cannot be read: {}.", path.string(), system_error_text());
  gzbuffer(file_.get(), 1 << 16);
}

bool LineReader::refill() {
  std::memmove(buffer_.data(), buffer_.data() + begin_, end_ - begin_);
  end_ -= begin_;
  begin_ = 0;
  if (static_cast<int64_t>(end_) > most_bytes_) {
    throw InputError("{}:{}: the line is longer than the limit of {} bytes.", path_.string(), line_ + 1,
                     fmt::group_digits(most_bytes_));
  }
  if (end_ > buffer_.size() / 2) buffer_.resize(2 * buffer_.size());

  const int count = gzread(file_.get(), buffer_.data() + end_, static_cast<unsigned>(buffer_.size() - end_));
  int status = Z_OK;
  gzerror(file_.get(), &status);
  if (status == Z_ERRNO) throw InputError("{}:{}: cannot be read: {}.", path_.string(), line_ + 1, system_error_text());
  // zlib notes an early end while it still has text to give, and gives that first.
  if (count < 0 || (count == 0 && status != Z_OK)) {
    throw InputError("{}:{}: the gzip stream is {} here. Download or copy the file again.", path_.string(), line_ + 1,
                     status == Z_BUF_ERROR ? "truncated" : "damaged");
  }
  end_ += count;
  return count > 0;
}

std::optional<std::string_view> LineReader::next() {
  if (begin_ == end_ && !refill()) return std::nullopt;
  if (after_return_ && buffer_[begin_] == '\n' && ++begin_ == end_ && !refill()) return std::nullopt;

  size_t length = 0;
  do {
    const char* start = buffer_.data() + begin_;
    length =
        std::find_if(start + length, start + (end_ - begin_), [](char c) { return c == '\n' || c == '\r'; }) - start;
  } while (begin_ + length == end_ && refill());

  std::string_view line(buffer_.data() + begin_, length);
  begin_ += length;
  after_return_ = begin_ < end_ && buffer_[begin_++] == '\r';
  ++line_;
  if (line.starts_with("\xef\xbb\xbf")) line.remove_prefix(3);  // joined files have one at each seam
  return line;
}

std::string LineReader::where() const { return fmt::format("{}:{}", path_.string(), std::max<int64_t>(line_, 1)); }

double LineReader::fraction_read() const {
  return static_cast<double>(gzoffset(file_.get())) / static_cast<double>(fs::file_size(path_));
}

}  // namespace megatrain
