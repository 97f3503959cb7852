#pragma once

#include "core/tensor.hpp"

namespace megatrain {

constexpr int64_t panel_width = 64;
constexpr int64_t panel_block_rows = 32;

/// Of the panels that hold the first `n` columns.
constexpr int64_t panel_bytes(int64_t k, int64_t n) {
  return round_up(k, panel_block_rows) * round_up(n, panel_width) * size_of(DType::bf16);
}

/// Copies a bf16 GEMM operand b, [k, n] or its transpose, into oneDNN's layout BA16a64b2a: panels of 64 columns, in
/// which rows go in interleaved pairs, padded with zeros to 32 rows. oneDNN's own reorder takes three times as long.
void pack_panels(const Tensor& b, bool transposed, void* panels);

}  // namespace megatrain
