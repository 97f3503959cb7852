#pragma once

#include "io/corpus/parse/syntax.hpp"

namespace megatrain {

constexpr int most_json_depth = 100;

/// Whether the start of a file is a JSON object.
bool looks_like_json_lines(std::string_view start);

/// Each line that is not blank is an object, with the text in `field`.
void parse_json_lines(std::string_view bytes, std::string_view field, TakeRecord take);

}  // namespace megatrain
