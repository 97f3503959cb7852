#pragma once

#include <span>

#include "core/random.hpp"
#include "core/tensor.hpp"

// The heavy operations, which each back end takes to its own library.
namespace megatrain {

/// c = op(a) op(b) + bias, or c += op(a) op(b). Rows have no gaps, and sums are fp32.
/// `a`, `b` and `bias` share a type; `c` has that type or fp32, and only fp32 can accumulate.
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

/// One sequence in a micro-batch: its rows, and the rows of the keys that they attend to.
struct Segment {
  Range rows;
  Range keys;  ///< the same as `rows` in self-attention
  int64_t sample = 0;
  int first_position = 0;  ///< the first row's place in its sample, which with `sample` keys dropout
};

/// Which keys j a query i sees, both counted within their segment. All but `none` are for self-attention.
struct AttentionMask {
  enum class Kind : uint8_t {
    none,
    causal,  ///< j <= i
    local,   ///< i - window < j <= i
    chunked  ///< j <= i, and j is in i's chunk of `window` or among the first `shared_keys`
  };
  static constexpr int shared_keys = 16;

  Kind kind = Kind::none;
  int window = 0;

  constexpr bool causal() const { return kind != Kind::none; }
  /// Queries see this many keys at the start of their segment from any distance.
  constexpr int prefix() const { return kind == Kind::chunked ? shared_keys : 0; }
  /// Where the keys that a query sees, besides the prefix, begin.
  constexpr int first_key(int query) const {
    if (kind == Kind::local) return query < window ? 0 : query - window + 1;
    return kind == Kind::chunked ? query / window * window : 0;
  }
  /// Where the queries that see a key end, in a segment of `length`.
  constexpr int64_t end_of_queries(int64_t key, int64_t length) const {
    if (kind == Kind::local) return std::min(key + window, length);
    return kind == Kind::chunked && key >= shared_keys ? std::min(round_up(key + 1, window), length) : length;
  }
};

/// softmax(scale q k^T) v within each segment and head. Rows in no segment come out as zero.
struct Attention {
  Tensor query{};         ///< [rows, heads * head_size]
  Tensor key{}, value{};  ///< [key rows, kv_heads * head_size], with one stride
  Tensor output{};        ///< [rows, heads * head_size], without gaps, like `log_sums`
  Tensor log_sums{};      ///< fp32 [rows, heads]: the log of each softmax's denominator
  int heads = 0;
  int kv_heads = 0;    ///< each serves `group()` consecutive heads
  int first_head = 0;  ///< this tensor rank's first, which keys dropout
  float scale = 1;
  AttentionMask mask{};
  Dropout dropout{};

  std::span<const Segment> segments{};    ///< on the host; none empty, and consecutive from row 0 on both sides
  Tensor segment_starts{}, key_starts{};  ///< the same on the back end: int32 [segments + 1]
  int64_t longest = 0;                    ///< the most queries or keys that a segment of this run can have

  int64_t head_size() const { return query.cols / heads; }
  int group() const { return heads / kv_heads; }
  /// The rows past the last segment.
  Range filler() const { return after(segments.empty() ? 0 : segments.back().rows.end(), query); }
  Range key_filler() const { return after(segments.empty() ? 0 : segments.back().keys.end(), key); }

 private:
  static Range after(int64_t used, const Tensor& tensor) { return {used, tensor.rows - used}; }
};

struct AttentionGradients {
  Tensor output{};                 ///< given
  Tensor query{}, key{}, value{};  ///< computed, with the strides of the attention's own and zero in filler rows
};

}  // namespace megatrain
