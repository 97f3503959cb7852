#pragma once

#include <span>

#include "core/random.hpp"
#include "core/tensor.hpp"

// The heavy operations, which each back end takes to its own library.
namespace megatrain {

/// c = op(a) op(b) + bias, or c += op(a) op(b). Rows have no gaps, and sums are fp32.
/// `a`, `b` and `bias` share a type; `c` has that type or fp32.
struct Gemm {
  Tensor a{}, b{}, c{};
  bool transpose_a = false;
  bool transpose_b = false;
  bool accumulate = false;
  Tensor bias{};  ///< [n], or absent

  int64_t batch = 1;
  int64_t a_step = 0, b_step = 0, c_step = 0;  ///< elements between the matrices of a batch

  int64_t m() const { return c.rows; }
  int64_t n() const { return c.cols; }
  int64_t k() const { return transpose_a ? a.rows : a.cols; }
};

/// All that a GEMM's plan depends on: the key of a back end's cache.
struct GemmShape {
  explicit GemmShape(const Gemm& gemm)
      : m(gemm.m()),
        n(gemm.n()),
        k(gemm.k()),
        input(gemm.a.dtype),
        output(gemm.c.dtype),
        transpose_a(gemm.transpose_a),
        transpose_b(gemm.transpose_b),
        accumulate(gemm.accumulate),
        bias(gemm.bias) {}

  auto operator<=>(const GemmShape&) const = default;  // NOLINT(modernize-use-nullptr): a false alarm

  int64_t m, n, k;
  DType input, output;
  bool transpose_a, transpose_b, accumulate, bias;
};

/// One place in the model where values are dropped. Which ones is a function of the key and their coordinates.
struct Dropout {
  float rate = 0;
  RandomKey key{};
};

/// The rows of one sequence in a micro-batch.
struct Segment {
  Range rows;
  int64_t sample = 0;
};

/// softmax(scale q k^T) v within each segment and head. Rows in no segment come out as zero.
struct Attention {
  Tensor query{}, key{}, value{};  ///< [rows, heads * head_size], all with one stride
  Tensor output{};                 ///< [rows, heads * head_size]
  Tensor log_sums{};               ///< fp32 [rows, heads]: the log of each softmax's denominator
  int heads = 0;
  int first_head = 0;  ///< this tensor rank's first, which keys dropout
  float scale = 1;
  Dropout dropout{};

  std::span<const Segment> segments{};  ///< on the host; consecutive from row 0, the longest first
  Tensor segment_starts{};              ///< the same on the back end: int32 [segments + 1]
  int64_t longest = 0;                  ///< the most rows that a segment of this run can have

  int64_t head_size() const { return query.cols / heads; }
  /// The rows past the last segment.
  Range filler() const {
    const int64_t used = segments.empty() ? 0 : segments.back().rows.end();
    return {used, query.rows - used};
  }
};

struct AttentionGradients {
  Tensor output{};  ///< given
  Tensor packed{};  ///< computed: [rows, 3 * heads * head_size], for query, key and value side by side

  Tensor query() const { return third(0); }
  Tensor key() const { return third(1); }
  Tensor value() const { return third(2); }

 private:
  Tensor third(int index) const { return packed.column_range(Range{0, packed.cols}.part(index, 3)); }
};

}  // namespace megatrain
