#pragma once

#include <string>
#include <string_view>

namespace megatrain {

/// `text` with a backslash escape for each backslash, and for all that any reader takes for the end of a line.
std::string as_one_line(std::string_view text);

/// The same for a field of a TSV file, with its tabs escaped too, and in quotes if it starts with one.
std::string as_one_field(std::string_view text);

}  // namespace megatrain
