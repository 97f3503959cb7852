#include <cstdlib>
#include <set>

#include "core/attention/tiled_attention.hpp"
#include "core/philox.hpp"
#include "tests/support/bench.hpp"

namespace megatrain::test {
namespace {

using Kind = AttentionMask::Kind;
using Lengths = std::vector<int64_t>;

struct Shape {
  Lengths lengths{};
  Lengths key_lengths{};  ///< empty in self-attention
  int heads = 1, kv_heads = heads;
  int64_t size = 8;
  AttentionMask mask{};
  Dropout dropout{};
  int first_head = 0, first_position = 0;
  int64_t first_sample = 0;
};

/// One attention on random values, laid out as the model does: query, key and value side by side, or the query apart.
class Problem {
 public:
  Problem(Bench& bench, const Shape& shape) : bench_(bench), cross_(!shape.key_lengths.empty()) {
    const Lengths& key_lengths = cross_ ? shape.key_lengths : shape.lengths;
    Matrix starts{1, std::ssize(key_lengths) + 1}, key_starts = starts;
    Range rows, keys;
    for (int64_t i = 0; i < std::ssize(key_lengths); ++i) {
      rows = {rows.end(), shape.lengths[i]};
      keys = {keys.end(), key_lengths[i]};
      segments_.push_back({rows, keys, shape.first_sample + i, shape.first_position});
      starts(0, i + 1) = static_cast<double>(rows.end());
      key_starts(0, i + 1) = static_cast<double>(keys.end());
      call.longest = std::max({call.longest, rows.count, keys.count});
    }
    query = bench.random(round_rows(rows.end() + 1), shape.heads * shape.size, 2);
    key = bench.random(round_rows(keys.end() + 1), shape.kv_heads * shape.size, 2);
    value = bench.random(key.rows, key.cols, 2);
    d_output = bench.random(query.rows, query.cols);
    call = {.output = bench.blank(query.rows, query.cols),
            .log_sums = bench.blank(query.rows, shape.heads, DType::fp32),
            .heads = shape.heads,
            .kv_heads = shape.kv_heads,
            .first_head = shape.first_head,
            .scale = 0.5F,
            .mask = shape.mask,
            .dropout = shape.dropout,
            .segments = segments_,
            .segment_starts = bench.put(starts, DType::int32),
            .key_starts = bench.put(key_starts, DType::int32),
            .longest = call.longest};
  }

  /// cuDNN draws its own dropout, so tests of ours ask for the tiled attention.
  enum class By : uint8_t { back_end, tiles };

  void run(By by = By::back_end) {
    std::tie(call.query, call.key, call.value) = lay_out(query, key, value);
    const auto blank = [](const Matrix& like) { return Matrix::filled(like.rows, like.cols, NAN); };
    gradients.output = bench_.put(d_output);
    std::tie(gradients.query, gradients.key, gradients.value) = lay_out(blank(query), blank(key), blank(value));
    Backend& backend = bench_.backend();
    by == By::tiles ? tiled_attention(backend, call) : backend.attention(call);
    by == By::tiles ? tiled_attention_backward(backend, call, gradients) : backend.attention_backward(call, gradients);
  }

  /// The output, then the gradients of the query, key and value.
  std::array<Matrix, 4> results() const {
    return {bench_.get(call.output), bench_.get(gradients.query), bench_.get(gradients.key),
            bench_.get(gradients.value)};
  }

  Matrix query, key, value, d_output;
  Attention call;
  AttentionGradients gradients;

 private:
  std::tuple<Tensor, Tensor, Tensor> lay_out(const Matrix& q, const Matrix& k, const Matrix& v) {
    const int64_t before = cross_ ? 0 : q.cols;
    const Tensor packed = bench_.put(Matrix::of(k.rows, before + 2 * k.cols, [&](int64_t r, int64_t c) {
      return c < before ? q(r, c) : c < before + k.cols ? k(r, c - before) : v(r, c - before - k.cols);
    }));
    return {cross_ ? bench_.put(q) : packed.column_range({0, before}), packed.column_range({before, k.cols}),
            packed.column_range({before + k.cols, k.cols})};
  }

  Bench& bench_;
  bool cross_;
  std::vector<Segment> segments_;
};

bool sees(const AttentionMask& mask, int64_t i, int64_t j) {
  switch (mask.kind) {
    case Kind::none: return true;
    case Kind::causal: return j <= i;
    case Kind::local: return j <= i && i - j < mask.window;
    case Kind::chunked: return j <= i && (i / mask.window == j / mask.window || j < 16);
  }
  return false;
}

using Factor = std::function<double(const Segment&, int64_t head, int64_t i, int64_t j)>;

/// Dropout by its definition, which saved runs depend on: key j has 16 bits of draw j / 8 of its sample, head and
/// query.
Factor defined_dropout(const Attention& call) {
  return [&call](const Segment& segment, int64_t head, int64_t i, int64_t j) {
    if (call.dropout.rate == 0) return 1.0;
    const auto words = draw(call.dropout.key, static_cast<uint64_t>(segment.sample ^ (call.first_head + head) << 48),
                            static_cast<uint32_t>(segment.first_position + i), static_cast<uint32_t>(j / 8));
    const double threshold = std::floor(call.dropout.rate * 65536);
    return (words.v[j % 8 / 2] >> j % 2 * 16 & 0xffff) < threshold ? 0 : 65536 / (65536 - threshold);
  };
}

/// The textbook attention and its gradients, one whole row of weights at a time.
std::array<Matrix, 4> textbook(const Problem& p, const Factor& factor) {
  Matrix output{p.query.rows, p.query.cols}, d_query = output, d_key{p.key.rows, p.key.cols}, d_value = d_key;
  const int64_t size = p.query.cols / p.call.heads;
  const auto dot = [&](const double* a, const double* b) {
    double total = 0;
    for (int64_t c = 0; c < size; ++c) total += a[c] * b[c];
    return total;
  };
  const auto add = [&](double* to, double times, const double* from) {
    for (int64_t c = 0; c < size; ++c) to[c] += times * from[c];
  };
  struct Seen {
    int64_t at;
    double weight, factor, d_weight;
  };
  const double *q = p.query.values.data(), *k = p.key.values.data(), *v = p.value.values.data();
  const double* d_o = p.d_output.values.data();
  std::vector<Seen> row;
  for (const Segment& segment : p.call.segments) {
    for (int64_t index = 0; index < p.call.heads * segment.rows.count; ++index) {
      const int64_t head = index % p.call.heads, i = index / p.call.heads;
      const int64_t own = (segment.rows.first + i) * output.cols + head * size;
      double total = 0, mean = 0;
      row.clear();
      for (int64_t j = 0; j < segment.keys.count; ++j) {
        if (!sees(p.call.mask, i, j)) continue;
        const int64_t at = (segment.keys.first + j) * d_key.cols + head * p.call.kv_heads / p.call.heads * size;
        const double weight = std::exp(p.call.scale * dot(q + own, k + at)), kept = factor(segment, head, i, j);
        row.push_back({at, weight, kept, kept * dot(d_o + own, v + at)});
        total += weight;
        mean += weight * row.back().d_weight;
      }
      for (const Seen& seen : row) {
        const double weight = seen.weight / total, d_score = p.call.scale * weight * (seen.d_weight - mean / total);
        add(&output.values[own], weight * seen.factor, v + seen.at);
        add(&d_query.values[own], d_score, k + seen.at);
        add(&d_key.values[seen.at], d_score, q + own);
        add(&d_value.values[seen.at], weight * seen.factor, d_o + own);
      }
    }
  }
  return {output, d_query, d_key, d_value};
}

/// In 16 bits, the weights, the output, the scores' gradient and the result are each rounded once.
void check_against_textbook(const Bench& bench, const Problem& problem, const Factor& factor) {
  const double tolerance = 1e-5 + 4 * roundoff(bench.precision());
  const auto actual = problem.results(), expected = textbook(problem, factor);
  const double largest_gradient = std::max({expected[1].largest(), expected[2].largest(), expected[3].largest()});
  for (size_t result = 0; result < actual.size(); ++result) {
    CAPTURE(result);
    check_close(actual[result], expected[result], tolerance * (result == 0 ? expected[0].largest() : largest_gradient));
  }
}

void check_shape(Bench& bench, const Shape& shape) {
  CAPTURE(shape.lengths, shape.key_lengths, shape.heads, shape.kv_heads, shape.size, shape.mask.kind, shape.mask.window,
          shape.dropout.rate);
  Problem problem(bench, shape);
  problem.run(shape.dropout.rate > 0 ? Problem::By::tiles : Problem::By::back_end);
  check_against_textbook(bench, problem, defined_dropout(problem.call));
}

constexpr Dropout half_dropped{0.5F, {7}};

TEST_CASE("Attention and its gradients match the textbook across tiles, and filler rows are zero", "[device]") {
  Bench bench = Bench::on_each_device_and_precision();
  for (const Shape& shape :
       std::vector<Shape>{{.lengths = {48, 131, 1, 17}, .heads = 3, .size = 10},
                          {.lengths = {530}},
                          {.lengths = {}, .heads = 2},
                          {.lengths = {1, 150, 33}, .heads = 4, .kv_heads = 2, .size = 24, .mask = {Kind::causal}},
                          {.lengths = {129, 1, 40}, .size = 128, .mask = {Kind::causal}},
                          {.lengths = {3, 130}, .heads = 2, .size = 64},
                          {.lengths = {20, 300}, .heads = 2, .kv_heads = 1, .mask = {Kind::local, 37}},
                          {.lengths = {300, 9}, .mask = {Kind::chunked, 50}},
                          {.lengths = {5, 140, 1}, .key_lengths = {530, 1, 70}, .heads = 2, .size = 16},
                          {.lengths = {140, 3},
                          .heads = 2,
                          .size = 10,
                          .dropout = half_dropped,
                          .first_head = 3,
                          .first_sample = 5}}) {
    check_shape(bench, shape);
  }
}

TEST_CASE("Masked attention matches the textbook where a query sees several tiles of keys", "[device]") {
  Bench bench = Bench::on_each_device();
  for (const AttentionMask mask : {AttentionMask{Kind::causal}, {Kind::local, 520}, {Kind::chunked, 560}})
    check_shape(bench, {.lengths = {660}, .size = 2, .mask = mask});
}

TEST_CASE("Attention of a random shape matches the textbook", "[device]") {
  Bench bench = Bench::on_each_device_and_precision();
  const char* asked = std::getenv("MEGATRAIN_DRAWS");  // NOLINT(concurrency-mt-unsafe)
  const int trials = asked != nullptr ? std::stoi(asked) : 12;
  std::mt19937 generator(static_cast<unsigned>(bench.precision()));
  const auto up_to = [&](int most) { return 1 + static_cast<int>(generator() % static_cast<unsigned>(most)); };
  for (int trial = 0; trial < trials; ++trial) {
    Shape shape{.kv_heads = up_to(3), .size = up_to(19), .first_head = up_to(9), .first_position = up_to(500)};
    shape.heads = shape.kv_heads * up_to(3);
    const bool cross = trial % 5 == 4;
    shape.mask = {cross ? Kind::none : static_cast<Kind>(trial % 5), up_to(up_to(150))};
    if (up_to(2) == 1) shape.dropout = {0.25F, {generator()}};
    for (int segments = up_to(3); segments > 0; --segments) {
      shape.lengths.push_back(up_to(up_to(300)));
      if (cross) shape.key_lengths.push_back(up_to(up_to(300)));
    }
    check_shape(bench, shape);
  }
}

TEST_CASE("A segment's attention is the same to the bit whatever lies beside it") {
  Bench bench(cpu, GENERATE(DType::fp32, DType::bf16));
  const AttentionMask mask{GENERATE(Kind::none, Kind::causal, Kind::local, Kind::chunked), 24};
  Problem alone(bench, {.lengths = {70}, .heads = 6, .kv_heads = 3, .mask = mask, .dropout = half_dropped});
  Problem crowded(bench, {.lengths = {70, 200, 3}, .heads = 6, .kv_heads = 3, .mask = mask, .dropout = half_dropped});
  for (const auto input : {&Problem::query, &Problem::key, &Problem::value, &Problem::d_output})
    std::ranges::copy((alone.*input).values, (crowded.*input).values.begin());
  alone.run();
  crowded.run();
  const auto segment = [](const Matrix& all) { return all.row_range({0, 70}); };
  const auto expected = alone.results(), actual = crowded.results();
  for (size_t i = 0; i < actual.size(); ++i) check_equal(segment(actual[i]), segment(expected[i]));
}

/// Runs nothing, and notes what both passes of the tiled attention ask of it with a CPU's tiling.
class Tally final : public Backend {
 public:
  Tally() : Backend(Device::dry) {}

  void add(int64_t length, AttentionMask mask) {
    const std::array segments{Segment{{0, length}, {0, length}}};
    const Tensor rows{nullptr, DType::bf16, length, 64};
    const Attention call{.query = rows,
                         .key = rows,
                         .value = rows,
                         .output = rows,
                         .heads = 1,
                         .kv_heads = 1,
                         .mask = mask,
                         .segments = segments,
                         .longest = length};
    attention(call);
    attention_backward(call, {rows, rows, rows, rows});
  }

  void gemm(const Gemm& gemm) override {
    products += static_cast<double>(gemm.batch * gemm.m() * gemm.n() * gemm.k());
    shapes.emplace(gemm);
  }
  void* scratch(int64_t bytes) override {
    scratch_bytes = std::max(scratch_bytes, bytes);
    return nullptr;
  }
  AttentionTiling attention_tiling() const override { return tiling_; }

  std::string description() const override { return "tally"; }
  bool accelerates(DType) const override { return false; }
  int64_t capacity() const override { return 0; }
  void release(void*, int64_t, Memory) noexcept override {}
  void copy(const void*, void*, int64_t) override {}
  void zero(const Tensor&) override {}
  void synchronize() override {}

  double products = 0;
  int64_t scratch_bytes = 0;
  std::set<GemmShape> shapes;

 private:
  void* acquire(int64_t, Memory) override { return nullptr; }

  AttentionTiling tiling_ = make_cpu_backend()->attention_tiling();
};

TEST_CASE("Causal attention multiplies little over half, and local and chunked a bounded number of keys a query") {
  const auto keys_a_query = [](int64_t length, AttentionMask mask) {
    Tally tally;
    tally.add(length, mask);
    CHECK(tally.scratch_bytes < (2 << 20) + 2048 * length);
    return tally.products / static_cast<double>(length * 7 * 64);  // two products forward and five backward
  };
  CHECK(keys_a_query(1024, {}) == 1024);
  CHECK(keys_a_query(1024, {Kind::causal}) < 0.57 * 1024);
  for (const int64_t length : {2048, 32768}) {
    CHECK(keys_a_query(length, {Kind::local, 256}) <= 256 + 128);
    CHECK(keys_a_query(length, {Kind::chunked, 256}) <= 256 + 128);
  }
}

TEST_CASE("Segments of every length share a few hundred GEMM plans") {
  Tally tally;
  const AttentionMask mask{GENERATE(Kind::none, Kind::causal, Kind::local, Kind::chunked), 200};
  for (int64_t length = 1; length < 4096; length += 15) tally.add(length, mask);
  CHECK(tally.shapes.size() < 500);
}

TEST_CASE("Attention survives scores far beyond the exponential's range, seen or hidden", "[device]") {
  Bench bench = Bench::on_each_device_and_precision();
  constexpr int64_t length = 544;
  const int64_t winner = GENERATE(0, 543);
  const auto run = [&](Problem& problem) {
    for (int64_t row = 0; row < length; ++row) problem.query(row, 0) = 32;
    problem.key(winner, 0) = 32;
    problem.run();
  };
  Problem all(bench, {.lengths = {length}});
  run(all);
  bench.check(all.call.output.row_range({0, length}),
              Matrix::of(length, all.value.cols, [&](int64_t, int64_t c) { return all.value(winner, c); }));

  Problem only_itself(bench, {.lengths = {length}, .mask = {Kind::local, 1}});
  run(only_itself);
  bench.check(only_itself.call.output.row_range({0, length}), only_itself.value.row_range({0, length}));
}

TEST_CASE("A back end's own attention drops the same weights in its forward and backward passes", "[device]") {
  Bench bench = Bench::on_each_device_and_precision();
  constexpr int64_t length = 64;  // and the head size, which cuDNN takes
  const Shape shape{.lengths = {length}, .size = length, .dropout = half_dropped};
  Problem probe(bench, shape);  // equal weights on values that are the identity show the factors
  probe.query = Matrix::filled(probe.query.rows, length, 0);
  probe.value = Matrix::of(probe.value.rows, length, [](int64_t r, int64_t c) { return r == c ? length : 0; });
  probe.run();
  const Matrix factors = bench.get(probe.call.output.row_range({0, length}));
  check_frequency(static_cast<double>(std::ranges::count(factors.values, 0.0)), length * length, 0.5);

  Problem problem(bench, shape);
  problem.query = bench.random(problem.query.rows, length);
  problem.key = bench.random(problem.key.rows, length);
  problem.run();
  check_against_textbook(bench, problem, [&](const Segment&, int64_t, int64_t i, int64_t j) { return factors(i, j); });
}

}  // namespace
}  // namespace megatrain::test
