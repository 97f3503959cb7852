#pragma once

#include "core/tensor.hpp"

// What one thread does to a block of a GEMM before and after oneDNN multiplies it. Each fetches ahead, as the block's
// rows lie too far apart for a CPU to do so.
namespace megatrain {

/// Blocks that are whole multiples of this many columns are the quickest to transpose.
constexpr int64_t transposed_granule = 16;

/// to = from^T, of a 16-bit type.
void transpose_block(const Tensor& from, const Tensor& to);

/// to += from, in fp32.
void add_block(const Tensor& from, const Tensor& to);

}  // namespace megatrain
