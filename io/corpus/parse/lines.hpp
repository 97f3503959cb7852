#pragma once

#include <algorithm>
#include <optional>
#include <string_view>

#include "core/range.hpp"

namespace megatrain {

constexpr std::string_view blanks = " \t\v\f\x1a";  // with the end-of-file mark of DOS

inline std::string_view without_byte_order_mark(std::string_view line) {
  return line.starts_with("\xef\xbb\xbf") ? line.substr(3) : line;
}

inline std::string_view without_indent(std::string_view line) {
  return line.empty() || line.front() > ' ' ? line : line.substr(std::min(line.find_first_not_of(blanks), line.size()));
}

/// LF, CRLF and CR each count once.
inline int64_t count_line_ends(std::string_view text, bool after_return = false) {
  int64_t count = 0;
  for (const char byte : text) {
    count += byte == '\r' || (byte == '\n' && !after_return) ? 1 : 0;
    after_return = byte == '\r';
  }
  return count;
}

/// The lines of a text, with any kind of line end and without UTF-8 byte-order marks: joined files have one at each
/// seam.
class Lines {
 public:
  explicit Lines(std::string_view text) : text_(text), feed_(find('\n')), return_(find('\r')) {}

  std::optional<std::string_view> next() {
    start_ = at_;
    if (at_ == text_.size()) return std::nullopt;
    if (feed_ < at_) feed_ = find('\n');
    if (return_ < at_) return_ = find('\r');
    const size_t end = std::min(feed_, return_);
    at_ = std::min(end + (return_ + 1 == feed_ ? 2 : 1), text_.size());
    return without_byte_order_mark(text_.substr(start_, end - start_));
  }

  /// Where the last line given starts, and where the next does.
  int64_t start() const { return static_cast<int64_t>(start_); }
  int64_t end() const { return static_cast<int64_t>(at_); }

 private:
  size_t find(char byte) const { return std::min(text_.find(byte, at_), text_.size()); }

  std::string_view text_;
  size_t start_ = 0, at_ = 0;
  size_t feed_, return_;  ///< the next of each, or the text's size
};

}  // namespace megatrain
