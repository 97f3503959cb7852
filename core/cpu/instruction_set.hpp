#pragma once

#include <string_view>

namespace megatrain {

/// The vector instructions that the kernels were compiled for.
std::string_view instruction_set_name();

/// Throws an InputError that names what this CPU lacks, if the kernels would crash on it.
void require_instruction_set();

}  // namespace megatrain
