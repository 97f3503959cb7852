#include <set>

#include "core/cuda/column_major.hpp"
#include "core/cuda/ragged_shape.hpp"
#include "core/kernels/ragged_kernels.hpp"
#include "tests/support/bench.hpp"

// What the CUDA back end tells its libraries, checked without them.
namespace megatrain::test {
namespace {

/// BLAS's GEMM with cuBLASLt's bias, written from their definitions.
void column_major_gemm(const ColumnMajorGemm& call) {
  const ColumnMajorShape& shape = call.shape;
  const int64_t k = shape.transpose_a ? shape.a.rows : shape.a.cols;
  REQUIRE(k == (shape.transpose_b ? shape.b.cols : shape.b.rows));
  REQUIRE(shape.c.rows == (shape.transpose_a ? shape.a.cols : shape.a.rows));
  REQUIRE(shape.c.cols == (shape.transpose_b ? shape.b.rows : shape.b.cols));
  for (int64_t batch = 0; batch < shape.batch; ++batch) {
    const auto at = [&](const void* data, const ColumnMajor& matrix, bool transposed, int64_t i, int64_t j) {
      return static_cast<const float*>(
          data)[batch * matrix.step + (transposed ? j + i * matrix.leading : i + j * matrix.leading)];
    };
    for (int64_t i = 0; i < shape.c.rows; ++i) {
      for (int64_t j = 0; j < shape.c.cols; ++j) {
        float& c = static_cast<float*>(call.c)[batch * shape.c.step + i + j * shape.c.leading];
        if (!shape.accumulate) c = 0;
        if (shape.bias_alignment != 0) c += static_cast<const float*>(call.bias)[i];
        for (int64_t p = 0; p < k; ++p)
          c += at(call.a, shape.a, shape.transpose_a, i, p) * at(call.b, shape.b, shape.transpose_b, p, j);
      }
    }
  }
}

/// Small whole numbers, so that sums are exact.
std::vector<float> whole_numbers(int64_t count, int64_t multiplier) {
  std::vector<float> values(count);
  for (int64_t i = 0; i < count; ++i) values[i] = static_cast<float>(i * multiplier % 13 - 6);
  return values;
}

TEST_CASE("A row-major GEMM in column-major terms gives the same product") {
  const bool transpose_a = GENERATE(false, true);
  const bool transpose_b = GENERATE(false, true);
  const bool accumulate = GENERATE(false, true);
  const bool with_bias = GENERATE(false, true);
  const int64_t batch = GENERATE(1, 3);
  CAPTURE(transpose_a, transpose_b, accumulate, with_bias, batch);
  constexpr int64_t m = 3, n = 5, k = 7;
  auto a = whole_numbers(100, 3), b = whole_numbers(120, 5), c = whole_numbers(60, 7), bias = whole_numbers(n, 2);
  const Gemm gemm{.a = {a.data(), DType::fp32, transpose_a ? k : m, transpose_a ? m : k},
                  .b = {b.data(), DType::fp32, transpose_b ? n : k, transpose_b ? k : n},
                  .c = {c.data(), DType::fp32, m, n},
                  .transpose_a = transpose_a,
                  .transpose_b = transpose_b,
                  .accumulate = accumulate,
                  .bias = with_bias ? Tensor{bias.data(), DType::fp32, 1, n} : Tensor{},
                  .batch = batch,
                  .a_step = 23,
                  .b_step = 38,
                  .c_step = 17};

  std::vector<float> expected = c;
  for (int64_t index = 0; index < batch * m * n; ++index) {
    const int64_t one = index / (m * n), i = index / n % m, j = index % n;
    float& element = expected[one * gemm.c_step + i * n + j];
    element = (accumulate ? element : 0) + (with_bias ? bias[j] : 0);
    for (int64_t p = 0; p < k; ++p) {
      element += a[one * gemm.a_step + (transpose_a ? p * m + i : i * k + p)] *
                 b[one * gemm.b_step + (transpose_b ? j * k + p : p * n + j)];
    }
  }
  column_major_gemm(to_column_major(gemm));
  CHECK(c == expected);
}

TEST_CASE("A GEMM plan never assumes more alignment than every matrix of its batch has") {
  alignas(256) std::array<uint16_t, 256> memory{};
  const auto alignment = [&](int64_t first, int64_t batch, int64_t step) {
    const Tensor c{&memory[first], DType::bf16, 1, 1};
    return to_column_major({.a = c, .b = c, .c = c, .batch = batch, .c_step = step}).shape.c.alignment;
  };
  CHECK(alignment(0, 1, 0) == 256);
  CHECK(alignment(64, 1, 0) == 16);
  CHECK(alignment(4, 1, 0) == 8);
  CHECK(alignment(1, 1, 0) == 2);
  CHECK(alignment(0, 2, 6) == 4);
  CHECK(alignment(0, 1, 6) == 256);
}

Attention attention_of(std::span<const Segment> segments, int64_t rows, DType dtype = DType::bf16,
                       int64_t head_size = 64) {
  constexpr int heads = 4;
  const Tensor part{nullptr, dtype, rows, heads * head_size, 3 * heads * head_size};
  return {.query = part, .key = part, .value = part, .heads = heads, .kv_heads = heads, .segments = segments};
}

TEST_CASE("Every micro-batch fits its attention graph, and few graphs serve a run") {
  std::mt19937 generator(1);  // NOLINT(cert-msc32-c,cert-msc51-cpp)
  std::set<RaggedShape> shapes;
  for (int trial = 0; trial < 300; ++trial) {
    std::vector<int64_t> lengths(40 + generator() % 40);
    for (int64_t& length : lengths) length = 1 + static_cast<int64_t>(generator() % (300 + 2 * trial));
    std::vector<Segment> segments;
    Range queries, keys;
    for (const int64_t length : lengths) {  // a third of the trials have more keys than queries
      queries = {queries.end(), trial % 3 == 0 ? 1 + length / 4 : length};
      keys = {keys.end(), length};
      segments.push_back({queries, keys});
    }
    const int64_t rows = round_rows(keys.end()), longest = std::ranges::max(lengths);
    Attention attention = attention_of(segments, rows);
    attention.query.rows = round_rows(queries.end());
    const RaggedShape shape(attention, 90);
    REQUIRE((shape.segments >= std::ssize(segments) && shape.longest >= longest && shape.rows >= rows));
    REQUIRE((shape.segments < 2 * std::ssize(segments) && shape.longest < 2 * longest && shape.rows < 2 * rows));
    shapes.insert(shape);
  }
  CHECK(shapes.size() <= 16);
}

TEST_CASE("cuDNN is not asked for fp32, odd head sizes or chunks") {
  CHECK(unfit_for_cudnn(attention_of({}, 16)).empty());
  CHECK(unfit_for_cudnn(attention_of({}, 16, DType::fp16, 24)).empty());
  CHECK_FALSE(unfit_for_cudnn(attention_of({}, 16, DType::fp32)).empty());
  CHECK_FALSE(unfit_for_cudnn(attention_of({}, 16, DType::bf16, 20)).empty());
  Attention chunked = attention_of({}, 16);
  chunked.mask = {AttentionMask::Kind::chunked, 32};
  CHECK_FALSE(unfit_for_cudnn(chunked).empty());
}

TEST_CASE("A graph has a window only where that can hide a key") {
  const std::array segments{Segment{{0, 128}, {0, 128}}};
  const auto shape_with = [&](AttentionMask mask) {
    Attention attention = attention_of(segments, 128);
    attention.mask = mask;
    return RaggedShape(attention, 90);
  };
  using Kind = AttentionMask::Kind;
  CHECK(shape_with({Kind::local, 127}).window == 127);
  CHECK(shape_with({Kind::local, 128}) == shape_with({Kind::causal, 5}));
  CHECK((shape_with({Kind::local, 127}).causal && shape_with({Kind::causal}).causal && !shape_with({}).causal));
}

TEST_CASE("Ragged offsets count elements, pass 32 bits, and leave the spare segments empty", "[device]") {
  Bench bench = Bench::on_each_device();
  const auto table = [&](int64_t count, DType dtype) { return bench.put(Matrix::filled(1, count, -1), dtype); };
  const DescribeSegments kernel{.segment_starts = bench.put({1, 4, {0, 500000, 500007, 500008}}, DType::int32),
                                .key_starts = bench.put({1, 4, {0, 2, 11, 15}}, DType::int32),
                                .query_lengths = table(5, DType::int32),
                                .key_lengths = table(5, DType::int32),
                                .query_offsets = table(6, DType::int64),
                                .key_offsets = table(6, DType::int64),
                                .output_offsets = table(6, DType::int64),
                                .log_sum_offsets = table(6, DType::int64),
                                .query_stride = 30000,
                                .key_stride = 100,
                                .output_stride = 10000,
                                .log_sum_stride = 10};
  bench.run(kernel);
  const auto starts_times = [](double factor) {
    Matrix starts{1, 6, {0, 500000, 500007, 500008, 500008, 500008}};
    for (double& start : starts.values) start *= factor;
    return starts;
  };
  check_equal(bench.get(kernel.query_lengths), {1, 5, {500000, 7, 1, 0, 0}});
  check_equal(bench.get(kernel.key_lengths), {1, 5, {2, 9, 4, 0, 0}});
  check_equal(bench.get(kernel.key_offsets), {1, 6, {0, 200, 1100, 1500, 1500, 1500}});
  check_equal(bench.get(kernel.query_offsets), starts_times(30000));
  check_equal(bench.get(kernel.output_offsets), starts_times(10000));
  check_equal(bench.get(kernel.log_sum_offsets), starts_times(10));
}

TEST_CASE("Log sums are padded by segment and head, and come back unchanged", "[device]") {
  Bench bench = Bench::on_each_device();
  constexpr int64_t heads = 3, segments = 4, longest = 64;
  const Matrix starts{1, segments + 1, {0, 40, 45, 45, 45}};
  const Matrix log_sums = bench.random(45, heads);
  const Tensor real_starts = bench.put(starts, DType::int32).elements({0, 3});
  const Tensor padded = bench.blank(segments * heads, longest);
  bench.run(MoveLogSums{real_starts, bench.put(log_sums), padded, true});
  check_equal(bench.get(padded), Matrix::of(padded.rows, longest, [&](int64_t row, int64_t position) {
                const double source = starts(0, row / heads) + static_cast<double>(position);
                return source < starts(0, row / heads + 1) ? log_sums(static_cast<int64_t>(source), row % heads) : 0;
              }));

  const Tensor restored = bench.blank(log_sums.rows, heads);
  bench.run(MoveLogSums{real_starts, restored, padded, false});
  check_equal(bench.get(restored), log_sums);
}

TEST_CASE("cuDNN's dropout seed repeats for the backward pass, and differs by site, sample, head and position",
          "[device]") {
  Bench bench = Bench::on_each_device();
  const auto seed = [&](RandomKey key, int64_t sample, int head, int position = 0) {
    const Tensor words = bench.put(Matrix::filled(1, 2, -1), DType::int64);
    bench.run(SeedDropout{key, sample, position, head, words.elements({0, 1}), words.elements({1, 1})});
    const Matrix result = bench.get(words);
    CHECK((result(0, 0) >= 0 && result(0, 1) == 0));
    return result(0, 0);
  };
  CHECK(
      std::set{seed({1}, 5, 0), seed({1}, 5, 0), seed({2}, 5, 0), seed({1}, 6, 0), seed({1}, 5, 4), seed({1}, 5, 0, 4)}
          .size() == 5);
}

}  // namespace
}  // namespace megatrain::test
