#include <numbers>

#include "core/half.hpp"
#include "core/kernels/activation_kernels.hpp"
#include "core/kernels/loss_kernels.hpp"
#include "core/kernels/parameter_kernels.hpp"
#include "core/model/parameters.hpp"
#include "core/model/position_table.hpp"
#include "core/model/sample.hpp"
#include "tests/support/bench.hpp"

namespace megatrain::test {
namespace {

constexpr int64_t rows = 7;

/// Less than a pack, between whole packs, whole packs only, and more than a warp loads at once.
int64_t each_width() { return GENERATE(3, 37, 64, 531); }

/// f'(0), by central differences.
template <class Function>
double slope(const Function& f) {
  constexpr double step = 1e-5;
  return (f(step) - f(-step)) / (2 * step);
}

template <class Half>
uint16_t rounded(float value) {
  Half half{};
  narrow(value, half);
  return half.bits;
}

/// Checks every finite number of a format against IEEE 754's formula, and the rounding between neighbours.
template <class Half>
void check_format(int fraction_bits, int bias) {
  const int one = 1 << fraction_bits;
  const int infinity = (2 * bias + 1) * one;
  const auto value_of = [&](int bits) {
    return std::ldexp(bits % one + (bits >= one ? one : 0), std::max(bits / one, 1) - bias - fraction_bits);
  };
  const auto is_right = [&](int bits) {
    const auto value = static_cast<float>(value_of(bits));
    const auto middle = static_cast<float>((value_of(bits) + value_of(bits + 1)) / 2);
    if (bits > 0 && !std::isnormal(value)) return true;  // the threads flush fp32's subnormals
    return widen(Half{static_cast<uint16_t>(bits)}) == value &&
           widen(Half{static_cast<uint16_t>(bits | 0x8000)}) == -value && rounded<Half>(value) == bits &&
           rounded<Half>(-value) == (bits | 0x8000) &&
           (!std::isnormal(middle) ||
            (rounded<Half>(middle) == bits + bits % 2 && rounded<Half>(std::nextafter(middle, 0.0F)) == bits &&
             rounded<Half>(std::nextafter(middle, INFINITY)) == bits + 1));
  };
  int first_wrong = 0;
  while (first_wrong < infinity && is_right(first_wrong)) ++first_wrong;
  CHECK(first_wrong == infinity);
  CHECK(widen(Half{rounded<Half>(-INFINITY)}) == -INFINITY);
  CHECK(std::isnan(widen(Half{rounded<Half>(std::bit_cast<float>(0x7f800001U))})));
}

TEST_CASE("bf16 widens exactly and narrows to the nearest even") { check_format<Bf16>(7, 127); }
TEST_CASE("fp16 widens exactly and narrows to the nearest even") { check_format<Fp16>(10, 15); }

TEST_CASE("Converting a tensor rounds as converting each number does", "[device]") {
  Bench bench = Bench::on_each_device_and_precision();
  // 13 significant bits make many ties, and the exponents reach fp16's subnormals.
  const Matrix exact = Matrix::of(2, 8195, [](int64_t r, int64_t c) {
    return std::ldexp(static_cast<double>(r == 0 ? c : -c), static_cast<int>(c % 29) - 27);
  });
  const Tensor narrowed = bench.blank(exact.rows, exact.cols);
  const Tensor widened = bench.blank(exact.rows, exact.cols, DType::fp32);
  bench.run(Convert{bench.put(exact, DType::fp32), narrowed});
  bench.run(Convert{narrowed, widened});
  const Matrix expected = bench.get(bench.put(exact));
  check_equal(bench.get(narrowed), expected);
  check_equal(bench.get(widened), expected);
}

TEST_CASE("The residual sum adds bias and skip, and writes only its own columns", "[device]") {
  Bench bench = Bench::on_each_device_and_precision();
  const int64_t width = each_width();
  const Matrix branch = bench.random(rows, width), bias = bench.random(1, width), skip = bench.random(rows, width);
  const Tensor wider = bench.put({rows, width + 8});
  const Tensor output = wider.column_range({0, width});
  bench.run(AddResidual{bench.put(branch), bench.put(bias), bench.put(skip), output});
  bench.check(output,
              Matrix::of(rows, width, [&](int64_t r, int64_t c) { return branch(r, c) + bias(0, c) + skip(r, c); }));
  check_equal(bench.get(wider.column_range({width, 8})), {rows, 8});
}

/// What dropout multiplies by, for rows at `positions` of one sample.
Matrix dropout_factors(Bench& bench, const Dropout& dropout, int64_t sample, Range positions) {
  const Tensor ones = bench.put(Matrix::filled(positions.count, 531, 1));
  const Matrix places = Matrix::of(1, positions.count, [&](int64_t, int64_t i) { return positions.first + i; });
  const Matrix samples = Matrix::filled(1, positions.count, static_cast<double>(sample));
  bench.run(AddResidual{.branch = ones,
                        .output = ones,
                        .dropout = dropout,
                        .coordinates = {bench.put(samples, DType::int64), bench.put(places, DType::int32)}});
  return bench.get(ones);
}

TEST_CASE("Dropout is a function of site, sample, position and channel alone", "[device]") {
  Bench bench = Bench::on_each_device_and_precision();
  const Dropout site{0.75F, RandomKey{1}.derive("one site")};
  const Matrix mask = dropout_factors(bench, site, 5, {0, 40});
  const int64_t size = std::ssize(mask.values);
  const auto kept = std::ranges::count(mask.values, 4.0);
  CHECK(kept + std::ranges::count(mask.values, 0.0) == size);
  check_frequency(static_cast<double>(kept), size, 0.25);

  Bench reference(cpu, DType::fp32);
  check_equal(mask, dropout_factors(reference, site, 5, {0, 40}));
  check_equal(dropout_factors(bench, site, 5, {13, 9}), mask.row_range({13, 9}));

  for (const Matrix& other :
       {dropout_factors(bench, {site.rate, RandomKey{1}.derive("another")}, 5, {0, 40}),
        dropout_factors(bench, site, 6, {0, 40}), dropout_factors(bench, site, 5 + (int64_t{1} << 32), {0, 40}),
        dropout_factors(bench, site, 5, {1, 40})}) {
    check_frequency(sum(size, [&](int64_t i) { return mask.values[i] * other.values[i] / 16; }), size, 0.25 * 0.25);
  }
}

Matrix normalized(const Matrix& x, double epsilon, bool centered) {
  Matrix result = x;
  const auto width = static_cast<double>(x.cols);
  for (int64_t r = 0; r < x.rows; ++r) {
    const double mean = centered ? sum(x.cols, [&](int64_t c) { return x(r, c); }) / width : 0;
    const double variance = sum(x.cols, [&](int64_t c) { return std::pow(x(r, c) - mean, 2); }) / width;
    for (int64_t c = 0; c < x.cols; ++c) result(r, c) = (x(r, c) - mean) / std::sqrt(variance + epsilon);
  }
  return result;
}

TEST_CASE("LayerNorm and RMSNorm match their formulas, and their gradients match finite differences", "[device]") {
  Bench bench = Bench::on_each_device_and_precision();
  const int64_t width = each_width();
  const bool centered = GENERATE(true, false);
  constexpr float epsilon = 0.01F;
  const Matrix x = bench.random(rows, width, 3), gain = bench.random(1, width);
  const Matrix bias = centered ? bench.random(1, width) : Matrix{1, width};
  const Matrix unit = normalized(x, epsilon, centered);
  const LayerNorm norm{bench.put(x),
                       bench.put(gain),
                       centered ? bench.put(bias) : Tensor{},
                       bench.blank(rows, width),
                       bench.blank(rows, 2, DType::fp32),
                       epsilon};
  bench.run(norm);
  bench.check(norm.output,
              Matrix::of(rows, width, [&](int64_t r, int64_t c) { return unit(r, c) * gain(0, c) + bias(0, c); }));

  const Matrix d_y = bench.random(rows, width), d_skip = bench.random(rows, width), earlier = bench.random(1, width);
  const Tensor d_x = bench.blank(rows, width);
  bench.run(
      LayerNormBackward{norm.input, norm.gain, norm.statistics, bench.put(d_y), bench.put(d_skip), d_x, centered});
  bench.check(d_x.row_range({rows - 1, 1}), Matrix::of(1, width, [&](int64_t, int64_t c) {
                return d_skip(rows - 1, c) + slope([&](double step) {
                         Matrix moved = x.row_range({rows - 1, 1});
                         moved(0, c) += step;
                         moved = normalized(moved, epsilon, centered);
                         return sum(width, [&](int64_t i) { return moved(0, i) * gain(0, i) * d_y(rows - 1, i); });
                       });
              }));

  const Tensor d_gain = bench.put(earlier, DType::fp32), d_bias = centered ? bench.put(bias, DType::fp32) : Tensor{};
  bench.run(LayerNormGradients{norm.input, norm.statistics, bench.put(d_y), d_gain, d_bias});
  bench.check(d_gain, Matrix::of(1, width, [&](int64_t, int64_t c) {
                return earlier(0, c) + sum(rows, [&](int64_t r) { return d_y(r, c) * unit(r, c); });
              }));
  if (!centered) return;
  bench.check(d_bias, Matrix::of(1, width, [&](int64_t, int64_t c) {
                return bias(0, c) + sum(rows, [&](int64_t r) { return d_y(r, c); });
              }));
}

TEST_CASE("Column sums add every row to what was there", "[device]") {
  Bench bench = Bench::on_each_device_and_precision();
  const int64_t width = each_width();
  const Matrix x = bench.random(GENERATE(1, 301), width), earlier = bench.random(1, width);
  const Tensor sums = bench.put(earlier, DType::fp32);
  bench.run(AddColumnSums{bench.put(x), sums});
  bench.check(sums, Matrix::of(1, width, [&](int64_t, int64_t c) {
                return earlier(0, c) + sum(x.rows, [&](int64_t r) { return x(r, c); });
              }));
}

double activation(Activation kind, double x) {
  switch (kind) {
    case Activation::gelu: return x * std::erfc(-x / std::numbers::sqrt2) / 2;
    case Activation::gelu_tanh:
      return x * (1 + std::tanh(std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x))) / 2;
    case Activation::relu: return std::max(x, 0.0);
    case Activation::swiglu: break;
  }
  return x / (1 + std::exp(-x));
}

TEST_CASE("Each activation matches its formula, and its gradient matches finite differences", "[device]") {
  Bench bench = Bench::on_each_device_and_precision();
  const int64_t width = each_width();
  const Activation kind = GENERATE(Activation::gelu, Activation::gelu_tanh, Activation::relu, Activation::swiglu);
  const bool gated = kind == Activation::swiglu;
  const Matrix x = bench.random(rows, gated ? 2 * width : width, GENERATE(4.0, 60.0)), d_y = bench.random(rows, width);
  const auto output = [&](int64_t r, int64_t c, double step = 0, double other_step = 0) {
    return activation(kind, x(r, c) + step) * (gated ? x(r, width + c) + other_step : 1);
  };
  const Tensor y = bench.blank(rows, width), d_x = bench.blank(rows, x.cols);
  bench.run(Activate{kind, bench.put(x), y});
  bench.run(ActivateBackward{kind, bench.put(x), bench.put(d_y), d_x});
  bench.check(y, Matrix::of(rows, width, output));
  bench.check(d_x, Matrix::of(rows, x.cols, [&](int64_t r, int64_t c) {
                return d_y(r, c % width) * slope([&](double step) {
                         return c < width ? output(r, c, step) : output(r, c - width, 0, step);
                       });
              }));
}

TEST_CASE("Dropout on some columns drops what it drops on the whole row", "[device]") {
  Bench bench = Bench::on_each_device_and_precision();
  const Matrix places = Matrix::of(1, rows, [](int64_t, int64_t i) { return i; });
  const auto factors = [&](Range columns) {
    const Tensor ones = bench.put(Matrix::filled(rows, columns.count, 1));
    bench.run(DropColumns{
        ones, columns.first, {0.75F, {1}}, {bench.put({1, rows}, DType::int64), bench.put(places, DType::int32)}});
    return bench.get(ones);
  };
  const Matrix whole = factors({0, 531});
  check_frequency(static_cast<double>(std::ranges::count(whole.values, 4.0)), rows * 531, 0.25);
  check_frequency(static_cast<double>(std::ranges::count(whole.values, 0.0)), rows * 531, 0.75);
  check_equal(factors({13, 50}), Matrix::of(rows, 50, [&](int64_t r, int64_t c) { return whole(r, 13 + c); }));
}

Matrix rotated(Bench& bench, const Matrix& heads, int64_t head_size, const Matrix& positions, bool inverse = false) {
  const int64_t count = static_cast<int64_t>(positions.largest()) + 1;
  const PositionTable table(bench.backend(), {.head_size = head_size, .positions = Positions::rotary}, count);
  const Tensor tensor = bench.put(heads);
  bench.run(Rotate{tensor, *table, bench.put(positions, DType::int32), inverse});
  return bench.get(tensor);
}

TEST_CASE("Rotation turns each pair of a head by its position's angle, or back", "[device]") {
  Bench bench = Bench::on_each_device_and_precision();
  const int64_t half = GENERATE(1, 12, 16, 35);
  const bool inverse = GENERATE(false, true);
  const Matrix x = bench.random(rows, 3 * 2 * half), positions = bench.random_indices(rows, {0, 20});
  const Matrix expected = Matrix::of(rows, x.cols, [&](int64_t r, int64_t c) {
    const double frequency = std::pow(10000.0, -static_cast<double>(c % half) / static_cast<double>(half));
    const double angle = (inverse ? -1 : 1) * positions(0, r) * frequency;
    const double partner = c / half % 2 == 0 ? -x(r, c + half) : x(r, c - half);
    return x(r, c) * std::cos(angle) + partner * std::sin(angle);
  });
  check_close(rotated(bench, x, 2 * half, positions, inverse), expected, 1e-5, roundoff(bench.precision()));
}

TEST_CASE("Position 8191 differs from 8190 in every precision", "[device]") {
  Bench bench = Bench::on_each_device_and_precision();
  const Matrix turned = rotated(bench, {2, 2, {1, 0, 1, 0}}, 2, {1, 2, {8190, 8191}});
  const Matrix expected{2, 2, {std::cos(8190.0), std::sin(8190.0), std::cos(8191.0), std::sin(8191.0)}};
  check_close(turned, expected, 1e-6, roundoff(bench.precision()));
}

TEST_CASE("Embedding and taking rows look up tables, and a negative index gives zeros", "[device]") {
  Bench bench = Bench::on_each_device_and_precision();
  const int64_t width = each_width();
  const Matrix ids{1, rows, {4, 0, -1, 4, 2, 1, -1}};
  const Matrix positions = bench.random_indices(rows, {0, 6}), scales = bench.random(1, rows);
  const Matrix tokens = bench.random(5, width), places = bench.random(6, width), bias = bench.random(1, width);
  const Matrix taken = Matrix::of(
      rows, width, [&](int64_t r, int64_t c) { return ids(0, r) < 0 ? 0 : tokens(std::lround(ids(0, r)), c); });

  const Tensor output = bench.blank(rows, width);
  bench.run(TakeRows{bench.put(tokens), bench.put(ids, DType::int32), output});
  check_equal(bench.get(output), taken);

  const bool learned = GENERATE(true, false);
  const Embed embed{.ids = bench.put(ids, DType::int32),
                    .positions = bench.put(positions, DType::int32),
                    .scales = bench.put(scales, DType::fp32),
                    .tokens = bench.put(tokens.row_range({1, 2})),
                    .known_ids = {1, 2},
                    .position_table = learned ? bench.put(places) : Tensor{},
                    .bias = bench.put(bias),
                    .fixed_position_table = learned ? Tensor{} : bench.put(places, DType::fp32),
                    .output = bench.blank(rows, width)};
  bench.run(embed);
  bench.check(embed.output, Matrix::of(rows, width, [&](int64_t r, int64_t c) {
                const double token = ids(0, r) == 1 || ids(0, r) == 2 ? scales(0, r) * taken(r, c) : 0;
                return ids(0, r) < 0 ? 0 : token + places(std::lround(positions(0, r)), c) + bias(0, c);
              }));
}

TEST_CASE("A table's gradient gathers the scaled rows that read each of its own", "[device]") {
  Bench bench = Bench::on_each_device_and_precision();
  const int64_t width = each_width();
  const std::vector<int64_t> ids{4, 0, 4, 2, 4, 0};
  const RowGroups groups{.keys = bench.put({1, 3, {0, 2, 4}}, DType::int32),
                         .starts = bench.put({1, 4, {0, 2, 3, 6}}, DType::int32),
                         .rows = bench.put({1, 6, {1, 5, 3, 0, 2, 4}}, DType::int32)};
  const Matrix d_y = bench.random(rows, width), scales = bench.random(1, rows), earlier = bench.random(5, width);
  const Tensor d_table = bench.put(earlier, DType::fp32);
  bench.run(EmbedBackward{groups, bench.put(scales, DType::fp32), bench.put(d_y), d_table});
  bench.check(d_table, Matrix::of(5, width, [&](int64_t id, int64_t c) {
                return earlier(id, c) +
                       sum(std::ssize(ids), [&](int64_t r) { return ids[r] == id ? scales(0, r) * d_y(r, c) : 0; });
              }));
}

TEST_CASE("The loss over tiles and ranks matches its formula, without padded columns or unlabelled rows", "[device]") {
  Bench bench = Bench::on_each_device_and_precision();
  const int64_t width = each_width(), padded = round_up(width + 1, 8), vocab = 3 * width;
  const Matrix logits = bench.random(rows, vocab + 8, GENERATE(3.0, 200.0)), bias = bench.random(1, vocab);
  constexpr float smoothing = 0.125F, z_loss = 0.001953125F;
  Matrix labels = bench.random_indices(rows, {0, vocab});
  labels(0, 0) = static_cast<double>(vocab - 1);
  labels(0, 3) = no_label;

  // One rank has two tiles, the next has one, and the last has no classes.
  const Tensor parts = bench.blank(3 * rows, LogitSummary::floats, DType::fp32), all_bias = bench.put(bias);
  std::vector<LogitTile> tiles;
  for (const int64_t i : {0, 1, 2, 3}) {
    const Range classes = Range{0, vocab}.chunk(i, width);
    const LogitTile& tile = tiles.emplace_back(LogitTile{classes, bench.put(labels, DType::int32),
                                                         bench.blank(rows, padded), bench.blank(1, rows, DType::fp32)});
    const Matrix own =
        Matrix::of(rows, padded, [&](int64_t r, int64_t c) { return logits(r, (classes.first + c) % logits.cols); });
    bench.run(SummarizeLogits{tile, bench.put(own, DType::fp32), all_bias.elements(classes), bench.precision(), i != 1,
                              parts.row_range({std::max<int64_t>(i - 1, 0) * rows, rows})});
  }
  const FinishLoss finish{parts, tiles[0].labels, bench.blank(rows, LogitSummary::floats, DType::fp32),
                          bench.blank(1, rows, DType::fp32)};
  bench.run(finish);

  const auto weight = [&](int64_t r, int64_t c) { return std::exp(logits(r, c) + bias(0, c)); };
  const Matrix totals =
      Matrix::of(1, rows, [&](int64_t, int64_t r) { return sum(vocab, [&](int64_t c) { return weight(r, c); }); });
  bench.check(finish.losses, Matrix::of(1, rows, [&](int64_t, int64_t r) {
                return labels(0, r) < 0 ? 0 : -std::log(weight(r, std::lround(labels(0, r))) / totals(0, r));
              }));
  for (const LogitTile& tile : tiles) {
    bench.run(LogitGradient{tile, finish.summaries, vocab, smoothing, z_loss, 0.25F});
    const Matrix expected = Matrix::of(rows, padded, [&](int64_t r, int64_t c) {
      if (labels(0, r) < 0 || c >= tile.classes.count) return 0.0;
      const int64_t id = tile.classes.first + c;
      const double target =
          smoothing / static_cast<double>(vocab) + (id == std::lround(labels(0, r)) ? 1 - smoothing : 0);
      return 0.25 * (weight(r, id) / totals(0, r) * (1 + 2 * z_loss * std::log(totals(0, r))) - target);
    });
    // A weight is rounded, and then its gradient is.
    check_close(bench.get(tile.weights), expected,
                1e-5 + roundoff(bench.precision()) * 0.25 * smoothing / static_cast<double>(vocab),
                2 * roundoff(bench.precision()));
  }
}

TEST_CASE("A total keeps counting where fp32 would stall", "[device]") {
  Bench bench = Bench::on_each_device();
  const Tensor total = bench.put({1, 1, {0x1p40}}, DType::fp64);
  bench.run(AddToTotal{bench.put(Matrix::filled(1, 2501, 1)), total});
  CHECK(bench.get(total)(0, 0) == 0x1p40 + 2501);
}

Matrix initial(Bench& bench, const Distribution& distribution, const Rectangle& part) {
  const Tensor output = bench.blank(part.rows.count, part.cols.count);
  bench.run(Initialize{output, part.rows.first, part.cols.first, distribution, RandomKey{3}});
  return bench.get(output);
}

TEST_CASE("Initial weights follow their distribution, and any part is bit-equal to the whole", "[device]") {
  Bench bench = Bench::on_each_device();
  const bool normal = GENERATE(true, false);
  const Distribution distribution{normal ? Distribution::Kind::normal : Distribution::Kind::uniform, 0.5F, 0};
  const Matrix whole = initial(bench, distribution, {{0, 101}, {0, 333}});
  check_equal(whole.row_range({0, 1}), {1, 333});

  const std::vector<double> drawn = whole.row_range({1, 100}).values;
  for (const double z : {-2.5, -0.9, 0.0, 0.4, 1.5}) {
    const auto below = std::ranges::count_if(drawn, [&](double value) { return value < z * distribution.scale; });
    check_frequency(static_cast<double>(below), std::ssize(drawn),
                    normal ? std::erfc(-z / std::numbers::sqrt2) / 2 : std::clamp((z + 1) / 2, 0.0, 1.0));
  }
  check_equal(initial(bench, distribution, {{17, 5}, {29, 45}}),
              Matrix::of(5, 45, [&](int64_t r, int64_t c) { return whole(17 + r, 29 + c); }));
}

}  // namespace
}  // namespace megatrain::test
