#include "core/attention/tiled_attention.hpp"
#include "tests/support/bench.hpp"

namespace megatrain::test {
namespace {

TEST_CASE("GEMM matches the plain sum in every transpose, with bias, accumulation or a batch", "[device]") {
  enum class Form : uint8_t { plain, bias, accumulate, batch };
  Bench bench = Bench::on_each_device_and_precision();
  const Form form = GENERATE(Form::plain, Form::bias, Form::accumulate, Form::batch);
  const bool transpose_a = GENERATE(false, true);
  const bool transpose_b = GENERATE(false, true);
  const int64_t m = GENERATE(13, 400);  // a tall one takes another path on a CPU
  const int64_t n = m == 13 ? 37 : 24, k = m == 13 ? 19 : 8, batch = form == Form::batch ? 3 : 1;
  const bool accumulate = form == Form::accumulate;
  CAPTURE(form, transpose_a, transpose_b, m);

  const Range a_rows{0, transpose_a ? k : m}, b_rows{0, transpose_b ? n : k};
  const Matrix a = bench.random(batch * a_rows.count, transpose_a ? m : k);
  const Matrix b = bench.random(batch * b_rows.count, transpose_b ? k : n);
  const Matrix bias = bench.random(1, n), earlier = bench.random(batch * m, n);
  const Matrix expected = Matrix::of(batch * m, n, [&](int64_t row, int64_t j) {
    const int64_t index = row / m, i = row % m;
    return (form == Form::bias ? bias(0, j) : 0) + (accumulate ? earlier(row, j) : 0) + sum(k, [&](int64_t l) {
             return (transpose_a ? a(index * k + l, i) : a(index * m + i, l)) *
                    (transpose_b ? b(index * n + j, l) : b(index * k + l, j));
           });
  });

  for (const DType output : {bench.precision(), DType::fp32}) {
    const Tensor c = accumulate ? bench.put(earlier, output) : bench.blank(batch * m, n, output);
    bench.backend().gemm({.a = bench.put(a).row_range(a_rows),
                          .b = bench.put(b).row_range(b_rows),
                          .c = c.row_range({0, m}),
                          .transpose_a = transpose_a,
                          .transpose_b = transpose_b,
                          .accumulate = accumulate,
                          .bias = form == Form::bias ? bench.put(bias) : Tensor{},
                          .batch = batch,
                          .a_step = m * k,
                          .b_step = k * n,
                          .c_step = m * n});
    bench.check(c, expected);
  }
}

/// Attention on query, key and value side by side in `packed`, as the model lays them out.
class PackedAttention {
 public:
  PackedAttention(Bench& bench, const Matrix& packed, int heads, const std::vector<int64_t>& lengths,
                  int64_t first_sample = 0) {
    Matrix starts{1, std::ssize(lengths) + 1};
    int64_t row = 0;
    for (int64_t i = 0; i < std::ssize(lengths); ++i) {
      segments_.push_back({{row, lengths[i]}, first_sample + i});
      row += lengths[i];
      starts(0, i + 1) = static_cast<double>(row);
    }
    const Tensor input = bench.put(packed);
    const int64_t width = packed.cols / 3;
    call = {.query = input.column_range({0, width}),
            .key = input.column_range({width, width}),
            .value = input.column_range({2 * width, width}),
            .output = bench.blank(packed.rows, width),
            .log_sums = bench.blank(packed.rows, heads, DType::fp32),
            .heads = heads,
            .scale = 0.5F,
            .segments = segments_,
            .segment_starts = bench.put(starts, DType::int32),
            .longest = lengths.front()};
  }

  Attention call;

 private:
  std::vector<Segment> segments_;
};

/// The textbook attention and its gradients, one whole row of weights at a time.
struct NaiveAttention {
  /// `factors` is dropout's, as [rows, heads * the segment's length], or empty.
  NaiveAttention(const Attention& shape, const Matrix& packed, const Matrix& d_output, const Matrix& factors = {})
      : output{packed.rows, d_output.cols}, d_packed{packed.rows, packed.cols} {
    const int64_t size = shape.head_size();
    for (const Segment& segment : shape.segments) {
      const int64_t first = segment.rows.first, length = segment.rows.count;
      for (int64_t head = 0; head < shape.heads; ++head) {
        const int64_t q = head * size, k = q + d_output.cols, v = k + d_output.cols;
        for (int64_t i = first; i < first + length; ++i) {
          const auto factor = [&](int64_t j) { return factors.rows == 0 ? 1 : factors(i, head * length + j); };
          std::vector<double> weights(length), d_weights(length);
          for (int64_t j = 0; j < length; ++j) {
            weights[j] = std::exp(shape.scale *
                                  sum(size, [&](int64_t c) { return packed(i, q + c) * packed(first + j, k + c); }));
            d_weights[j] =
                factor(j) * sum(size, [&](int64_t c) { return d_output(i, q + c) * packed(first + j, v + c); });
          }
          const double total = sum(length, [&](int64_t j) { return weights[j]; });
          const double mean = sum(length, [&](int64_t j) { return weights[j] * d_weights[j]; }) / total;
          for (int64_t j = 0; j < length; ++j) {
            const double kept = factor(j) * weights[j] / total;
            const double d_score = shape.scale * weights[j] / total * (d_weights[j] - mean);
            for (int64_t c = 0; c < size; ++c) {
              output(i, q + c) += kept * packed(first + j, v + c);
              d_packed(i, q + c) += d_score * packed(first + j, k + c);
              d_packed(first + j, k + c) += d_score * packed(i, q + c);
              d_packed(first + j, v + c) += kept * d_output(i, q + c);
            }
          }
        }
      }
    }
  }

  /// In 16 bits, the weights, the output, the scores' gradient and the result are each rounded once.
  void check(const Bench& bench, const Attention& call, const AttentionGradients& gradients) const {
    const double tolerance = 1e-5 + 4 * roundoff(bench.precision());
    check_close(bench.get(call.output), output, tolerance * output.largest());
    check_close(bench.get(gradients.packed), d_packed, tolerance * d_packed.largest());
  }

  Matrix output, d_packed;
};

TEST_CASE("Attention and its gradients match the textbook across tiles, and filler rows are zero", "[device]") {
  Bench bench = Bench::on_each_device_and_precision();
  const auto [heads, head_size, longest] =
      GENERATE(table<int, int64_t, int64_t>({{3, 10, 131}, {2, 24, 97}, {1, 8, 530}}));
  CAPTURE(heads, head_size, longest);
  const int64_t rows = round_rows(longest + 70);
  const Matrix packed = bench.random(rows, 3 * heads * head_size, 2), d_output = bench.random(rows, heads * head_size);
  const PackedAttention attention(bench, packed, heads, {longest, 48, 17, 1});
  const AttentionGradients gradients{bench.put(d_output), bench.blank(rows, packed.cols)};
  bench.backend().attention(attention.call);
  bench.backend().attention_backward(attention.call, gradients);
  NaiveAttention(attention.call, packed, d_output).check(bench, attention.call, gradients);
}

TEST_CASE("Attention survives scores far beyond the exponential's range", "[device]") {
  Bench bench = Bench::on_each_device_and_precision();
  constexpr int64_t length = 544, size = 8;
  const int64_t winner = GENERATE(0, 543);
  Matrix packed = bench.random(length, 3 * size);
  for (int64_t row = 0; row < length; ++row) packed(row, 0) = 32;
  packed(winner, size) = 32;
  const PackedAttention attention(bench, packed, 1, {length});
  bench.backend().attention(attention.call);
  bench.check(attention.call.output,
              Matrix::of(length, size, [&](int64_t, int64_t c) { return packed(winner, 2 * size + c); }));
}

// cuDNN draws its own dropout, so these call the tiled attention by name.
constexpr int64_t dropout_length = 112;
constexpr int dropout_heads = 2;
constexpr Dropout half_dropped{0.5F, {7}};

/// Reads dropout's factors, [queries, heads * keys], from equal weights on values that are the identity.
Matrix attention_factors(Bench& bench, const Dropout& dropout, int64_t sample, int first_head) {
  constexpr int64_t width = dropout_heads * dropout_length;
  const Matrix packed = Matrix::of(dropout_length, 3 * width, [](int64_t r, int64_t c) {
    return c >= 2 * width && c % dropout_length == r ? dropout_length : 0;
  });
  PackedAttention attention(bench, packed, dropout_heads, {dropout_length}, sample);
  attention.call.dropout = dropout;
  attention.call.first_head = first_head;
  tiled_attention(bench.backend(), attention.call);
  Matrix factors = bench.get(attention.call.output);
  for (double& factor : factors.values) factor = std::round(factor * 16) / 16;
  return factors;
}

TEST_CASE("Attention dropout is the same on every back end, and differs by site, sample and head", "[device]") {
  Bench bench = Bench::on_each_device_and_precision();
  const Matrix mask = attention_factors(bench, half_dropped, 5, 0);
  const int64_t size = std::ssize(mask.values);
  const auto kept = std::ranges::count(mask.values, 2.0);
  CHECK(kept + std::ranges::count(mask.values, 0.0) == size);
  check_frequency(static_cast<double>(kept), size, 0.5);

  Bench reference(cpu, DType::fp32);
  check_equal(mask, attention_factors(reference, half_dropped, 5, 0));

  const Matrix next_heads = attention_factors(bench, half_dropped, 5, 1);
  const auto head = [](const Matrix& factors, int64_t index) {
    return Matrix::of(dropout_length, dropout_length,
                      [&](int64_t r, int64_t c) { return factors(r, index * dropout_length + c); });
  };
  check_equal(head(next_heads, 0), head(mask, 1));

  for (const Matrix& other :
       {next_heads, attention_factors(bench, half_dropped, 6, 0), attention_factors(bench, {0.5F, {8}}, 5, 0)}) {
    check_frequency(sum(size, [&](int64_t i) { return mask.values[i] * other.values[i] / 4; }), size, 0.25);
  }
}

TEST_CASE("Attention with dropout and its gradients match the textbook under the same mask", "[device]") {
  Bench bench = Bench::on_each_device_and_precision();
  constexpr int64_t width = int64_t{dropout_heads} * 10;
  const Matrix packed = bench.random(dropout_length, 3 * width, 2), d_output = bench.random(dropout_length, width);
  PackedAttention attention(bench, packed, dropout_heads, {dropout_length});
  attention.call.dropout = half_dropped;
  const AttentionGradients gradients{bench.put(d_output), bench.blank(packed.rows, packed.cols)};
  tiled_attention(bench.backend(), attention.call);
  tiled_attention_backward(bench.backend(), attention.call, gradients);
  NaiveAttention(attention.call, packed, d_output, attention_factors(bench, half_dropped, 0, 0))
      .check(bench, attention.call, gradients);
}

TEST_CASE("A back end's own attention drops the same weights in its forward and backward passes", "[device]") {
  Bench bench = Bench::on_each_device_and_precision();
  constexpr int64_t length = 64;  // and the head size, which cuDNN takes
  const auto forward = [&](PackedAttention& attention) {
    attention.call.dropout = half_dropped;
    bench.backend().attention(attention.call);
  };
  const auto identity_values = [](int64_t r, int64_t c) { return c == 2 * length + r ? length : 0; };
  PackedAttention probe(bench, Matrix::of(length, 3 * length, identity_values), 1, {length});
  forward(probe);
  const Matrix factors = bench.get(probe.call.output);
  check_frequency(static_cast<double>(std::ranges::count(factors.values, 0.0)), length * length, 0.5);

  const Matrix packed = bench.random(length, 3 * length), d_output = bench.random(length, length);
  PackedAttention attention(bench, packed, 1, {length});
  forward(attention);
  const AttentionGradients gradients{bench.put(d_output), bench.blank(packed.rows, packed.cols)};
  bench.backend().attention_backward(attention.call, gradients);
  NaiveAttention(attention.call, packed, d_output, factors).check(bench, attention.call, gradients);
}

}  // namespace
}  // namespace megatrain::test
