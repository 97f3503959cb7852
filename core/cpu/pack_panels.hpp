#pragma once

#include "core/tensor.hpp"

namespace megatrain {

/// Copies a bf16 GEMM operand b, [k, n] or its transpose, into oneDNN's layout BA16a64b2a: panels of 64 columns, in
/// which rows go in interleaved pairs, padded with zeros to 32 rows. oneDNN's own reorder takes three times as long.
void pack_panels(const Tensor& b, bool transposed, void* panels);

}  // namespace megatrain
