#include "io/tokenizer/unicode.hpp"

#include <utf8proc.h>

#include <array>
#include <cstring>

#include "io/tokenizer/tokenizer.hpp"

namespace megatrain {
namespace {

/// The length of the character that `text` starts with, or minus the length of the piece that is no character.
int checked_length(std::string_view text) {
  const auto lead = static_cast<uint8_t>(text[0]);
  if (lead < 0x80) return 1;
  if (lead < 0xc2 || lead > 0xf4) return -1;
  const int length = lead < 0xe0 ? 2 : lead < 0xf0 ? 3 : 4;
  // The second byte rules out overlong forms, surrogates and what lies past U+10FFFF.
  uint8_t low = lead == 0xe0 ? 0xa0 : lead == 0xf0 ? 0x90 : 0x80;
  uint8_t high = lead == 0xed ? 0x9f : lead == 0xf4 ? 0x8f : 0xbf;
  for (int i = 1; i < length; ++i, low = 0x80, high = 0xbf) {
    if (i == std::ssize(text) || static_cast<uint8_t>(text[i]) < low || static_cast<uint8_t>(text[i]) > high) return -i;
  }
  return length;
}

}  // namespace

size_t valid_utf8_bytes(std::string_view text) {
  size_t at = 0;
  while (at < text.size()) {
    uint64_t eight = 0x80;
    if (at + 8 <= text.size()) std::memcpy(&eight, text.data() + at, 8);
    const int length = (eight & 0x8080808080808080) == 0 ? 8 : checked_length(text.substr(at));
    if (length < 0) break;
    at += length;
  }
  return at;
}

void require_utf8(std::string_view text) {
  const size_t at = valid_utf8_bytes(text);
  if (at == text.size()) return;
  throw InvalidText("byte 0x{:02x} is not UTF-8 here. Save the text as UTF-8, as iconv -t UTF-8 does.",
                    static_cast<uint8_t>(text[at]));
}

std::string with_replacement_characters(std::string_view bytes) {
  std::string text;
  while (true) {
    const size_t valid = valid_utf8_bytes(bytes);
    text += bytes.substr(0, valid);
    if (valid == bytes.size()) return text;
    text += "\xef\xbf\xbd";
    bytes.remove_prefix(valid - checked_length(bytes.substr(valid)));
  }
}

void append_character(std::string& text, int32_t code) {
  std::array<uint8_t, 4> bytes{};
  text.append(reinterpret_cast<const char*>(bytes.data()), utf8proc_encode_char(code, bytes.data()));
}

Category category_of(int32_t code) {
  const utf8proc_category_t category = utf8proc_category(code);
  if (category == UTF8PROC_CATEGORY_CN) return Category::other;
  if (category <= UTF8PROC_CATEGORY_LO) return Category::letter;
  if (category == UTF8PROC_CATEGORY_MN) return Category::accent;
  if (category <= UTF8PROC_CATEGORY_ME) return Category::mark;
  if (category == UTF8PROC_CATEGORY_ND) return Category::digit;
  if (category == UTF8PROC_CATEGORY_NL) return Category::numeral;
  if (category == UTF8PROC_CATEGORY_NO) return Category::number;
  if (category == UTF8PROC_CATEGORY_PC) return Category::connector;
  if (category <= UTF8PROC_CATEGORY_PO) return Category::punctuation;
  return category >= UTF8PROC_CATEGORY_CC ? Category::control : Category::other;
}

void for_each_word(std::string_view text, FunctionRef<void(std::string_view)> each) {
  size_t start = 0;
  for (size_t at = 0; at < text.size();) {
    const size_t here = at;
    if (!is_white_space(next_character(text, at))) continue;
    if (start < here) each(text.substr(start, here - start));
    start = at;
  }
  if (start < text.size()) each(text.substr(start));
}

}  // namespace megatrain
