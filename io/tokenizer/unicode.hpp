#pragma once

#include <string>
#include <string_view>

#include "core/function_ref.hpp"
#include "core/range.hpp"

namespace megatrain {

/// How many bytes at the start of `text` are valid UTF-8.
size_t valid_utf8_bytes(std::string_view text);
/// Throws InvalidText.
void require_utf8(std::string_view text);
/// With U+FFFD for each longest piece of a character that cannot be completed, as in Python and Rust.
std::string with_replacement_characters(std::string_view bytes);

/// The character at `at` in valid UTF-8. `at` moves past it.
inline int32_t next_character(std::string_view text, size_t& at) {
  const auto lead = static_cast<uint8_t>(text[at++]);
  if (lead < 0x80) return lead;
  const int more = lead < 0xe0 ? 1 : lead < 0xf0 ? 2 : 3;
  int32_t code = lead & (0x3f >> more);
  for (int i = 0; i < more; ++i) code = code << 6 | (text[at++] & 0x3f);
  return code;
}

inline int32_t character_at(std::string_view text, size_t at) { return next_character(text, at); }
inline bool continues_character(char byte) { return (byte & 0xc0) == 0x80; }

/// Where the character before `at` starts.
inline size_t previous_character(std::string_view text, size_t at) {
  while (continues_character(text[--at])) {
  }
  return at;
}

void append_character(std::string& text, int32_t code);

/// Unicode's White_Space.
constexpr bool is_white_space(int32_t code) {
  if (code < 0x80) return code == ' ' || (code >= '\t' && code <= '\r');
  return code == 0x85 || code == 0xa0 || code == 0x1680 || (code >= 0x2000 && code <= 0x200a) || code == 0x2028 ||
         code == 0x2029 || code == 0x202f || code == 0x205f || code == 0x3000;
}

/// Unicode's general category, as far as tokenizers tell them apart: L, Nl, Nd, No, Mn, other M, Pc, other P, C.
enum class Category : uint8_t { letter, numeral, digit, number, accent, mark, connector, punctuation, control, other };
Category category_of(int32_t code);

/// Calls `each` on every run of characters that are not white space.
void for_each_word(std::string_view text, FunctionRef<void(std::string_view)> each);

}  // namespace megatrain
