#pragma once

#include <string>
#include <string_view>

#include "core/range.hpp"

namespace megatrain {

/// How many bytes at the start of `text` are valid UTF-8.
size_t valid_utf8_bytes(std::string_view text);
/// Throws InvalidText.
void require_utf8(std::string_view text);
/// With U+FFFD for each longest piece of a character that cannot be completed, as in Python and Rust.
std::string with_replacement_characters(std::string_view bytes);

}  // namespace megatrain
