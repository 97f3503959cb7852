#pragma once

#include <algorithm>
#include <bit>

#include "core/backend/operations.hpp"

namespace megatrain {

/// A matrix as cuBLAS sees it: element (i, j) is at i + j * leading.
struct ColumnMajor {
  DType dtype;
  int64_t rows, cols, leading;
  int64_t step;        ///< elements between the matrices of a batch
  uint32_t alignment;  ///< bytes, of every matrix of the batch

  auto operator<=>(const ColumnMajor&) const = default;  // NOLINT(modernize-use-nullptr)
};

/// c = op(a) op(b) + bias, where the bias has one value a row. It is all that a cuBLASLt plan depends on.
struct ColumnMajorShape {
  ColumnMajor a, b, c;
  bool transpose_a, transpose_b, accumulate;
  uint32_t bias_alignment;  ///< 0 without a bias
  int64_t batch;

  auto operator<=>(const ColumnMajorShape&) const = default;  // NOLINT(modernize-use-nullptr)
};

struct ColumnMajorGemm {
  ColumnMajorShape shape;
  const void *a, *b, *bias;
  const void* addend;  ///< what `accumulate` adds to the product: c, or a matrix like it
  void* c;
};

/// Those between 16 and 256 bytes count as 16, which is all that tensor cores ask, so that plans stay few.
inline uint32_t alignment_of(const void* data, int64_t step_bytes = 0) {
  const uint64_t bits = reinterpret_cast<uintptr_t>(data) | static_cast<uint64_t>(step_bytes);
  return bits % 256 == 0 ? 256 : 1U << std::countr_zero(bits | 16);
}

/// A row-major matrix is its own transpose in column-major order, so c = a b is computed as c^T = b^T a^T.
inline ColumnMajorGemm to_column_major(const Gemm& gemm, const Tensor& addend = {}) {
  const auto transpose_of = [&](const Tensor& tensor, int64_t batch_step) {
    const int64_t step = gemm.batch > 1 ? batch_step : 0;
    return ColumnMajor{tensor.dtype,  tensor.cols, tensor.rows,
                       tensor.stride, step,        alignment_of(tensor.data, step * size_of(tensor.dtype))};
  };
  ColumnMajor c = transpose_of(gemm.c, gemm.c_step);
  c.alignment = std::min(c.alignment, alignment_of(addend.data));
  return {.shape = {.a = transpose_of(gemm.b, gemm.b_step),
                    .b = transpose_of(gemm.a, gemm.a_step),
                    .c = c,
                    .transpose_a = gemm.transpose_b,
                    .transpose_b = gemm.transpose_a,
                    .accumulate = gemm.accumulate || addend,
                    .bias_alignment = gemm.bias ? alignment_of(gemm.bias.data) : 0,
                    .batch = gemm.batch},
          .a = gemm.b.data,
          .b = gemm.a.data,
          .bias = gemm.bias.data,
          .addend = addend ? addend.data : gemm.c.data,
          .c = gemm.c.data};
}

}  // namespace megatrain
