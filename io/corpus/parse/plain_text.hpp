#pragma once

#include "io/corpus/parse/syntax.hpp"

namespace megatrain {

/// Line ends become LF. A paragraph or a line loses its last one, and a blank line is given as an empty record.
void parse_plain_text(std::string_view bytes, DocumentUnit unit, TakeRecord take);

}  // namespace megatrain
