#include "io/corpus/parse/plain_text.hpp"

#include "io/corpus/parse/lines.hpp"
#include "io/tokenizer/unicode.hpp"

namespace megatrain {
namespace {

void parse_lines(std::string_view bytes, TakeRecord take) {
  for (Lines lines(bytes); const auto line = lines.next();)
    take({lines.start(), {}, without_indent(*line).empty() ? std::string_view() : *line});
}

void parse_paragraphs(std::string_view bytes, TakeRecord take) {
  std::string text;
  int64_t offset = 0;
  Lines lines(bytes);
  for (bool more = true; more;) {
    const auto line = lines.next();
    more = line.has_value();
    if (line && !without_indent(*line).empty()) {
      if (text.empty()) offset = lines.start();
      (text.empty() ? text : text += '\n') += *line;
    } else if (!text.empty()) {
      take({offset, {}, text});
      text.clear();
    }
  }
}

void parse_file(std::string_view bytes, TakeRecord take) {
  std::string text;
  text.reserve(bytes.size() + 1);
  for (Lines lines(bytes); const auto line = lines.next();) (text += *line) += '\n';
  if (!bytes.empty() && bytes.back() != '\n' && bytes.back() != '\r') text.pop_back();
  if (text.find_first_not_of(std::string(blanks) + '\n') == std::string::npos) text.clear();
  take({0, {}, text});
}

}  // namespace

void parse_plain_text(std::string_view bytes, DocumentUnit unit, TakeRecord take) {
  if (const size_t valid = valid_utf8_bytes(bytes); valid < bytes.size()) {
    throw BadRecord(static_cast<int64_t>(valid), "byte 0x{:02x} is not UTF-8. Save the file as UTF-8.",
                    static_cast<uint8_t>(bytes[valid]));
  }
  if (unit == DocumentUnit::line) parse_lines(bytes, take);
  if (unit == DocumentUnit::paragraph) parse_paragraphs(bytes, take);
  if (unit == DocumentUnit::file) parse_file(bytes, take);
}

}  // namespace megatrain
