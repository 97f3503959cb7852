#include "core/optimizer/optimizer.hpp"

#include "core/optimizer/loss_scale.hpp"
#include "core/optimizer/rate_schedule.hpp"
#include "tests/support/bench.hpp"

namespace megatrain::test {
namespace {

using Optimizers = OptimizerConfig::Kind;
using Gradients = std::array<Matrix, 2>;

double squared(const Matrix& vector) {
  return sum(vector.cols, [&](int64_t c) { return vector(0, c) * vector(0, c); });
}

/// A matrix longer than one chunk, and a vector, with what they should be in double precision.
class Optimized {
 public:
  static constexpr double rate = 0.05, loss_scale = 64, weight_decay = 0.1, clip_norm = 10, eps = 1e-3;

  Optimized() {
    for (const Slice& slice : slices) {
      const Matrix& start = weights.emplace_back(bench.random(1, slice.parameter.size()));
      first.push_back({1, start.cols});
      second.push_back({1, start.cols});
      const Tensor master = bench.put(start, DType::fp32);
      const Tensor gradient = slice_gradients.emplace_back(bench.put({1, start.cols}, DType::fp32));
      shards.push_back({.slice = &slice,
                        .elements = {0, start.cols},
                        .master = master,
                        .weight = bench.precision() == DType::fp32 ? master : bench.put(start),
                        .gradient = gradient});
    }
  }

  void use(Optimizers kind, double momentum = 0) {
    config = {kind, {0.9, 0.98}, eps, weight_decay, clip_norm, momentum};
    optimizer = make_optimizer(bench.backend(), config, shards, {alone, alone, alone}, slice_gradients);
  }

  void step(int64_t number, const Gradients& gradients, bool compressed = false) {
    for (size_t i = 0; i < shards.size(); ++i) {
      bench.set(shards[i].gradient,
                Matrix::of(1, gradients[i].cols, [&](int64_t, int64_t c) { return loss_scale * gradients[i](0, c); }));
    }
    const Tensor squared_norm = bench.put({1, 1}, DType::fp64);
    const OptimizerStep update{number, rate, loss_scale, compressed};
    optimizer->add_squared_norm(update, squared_norm);
    optimizer->update(update, squared_norm);
  }

  Gradients random_gradients(double bound) {
    return {bench.random(1, weights[0].cols, bound), bench.random(1, weights[1].cols, bound)};
  }

  /// Takes steps whose gradients are clipped and not by turns. `direction(number, tensor, column, gradient)` is the
  /// rule under test, without the decay.
  template <class Direction>
  void follow(const Direction& direction) {
    for (int number = 1; number <= 4; ++number) {
      const Gradients gradients = random_gradients(number % 2 == 0 ? 2 : 0.01);
      step(number, gradients);
      const double clip = std::min(1.0, clip_norm / std::sqrt(squared(gradients[0]) + squared(gradients[1])));
      for (size_t i = 0; i < shards.size(); ++i) {
        const Matrix move = Matrix::of(1, weights[i].cols, [&](int64_t, int64_t c) {
          return direction(number, i, c, clip * gradients[i](0, c)) + (i == 0 ? weight_decay * weights[i](0, c) : 0);
        });
        const bool trusts = config.kind == Optimizers::lamb && i == 0;
        const double trust = trusts ? std::sqrt(squared(weights[i]) / squared(move)) : 1;
        for (int64_t c = 0; c < move.cols; ++c) weights[i](0, c) -= rate * trust * move(0, c);
        bench.check(shards[i].master, weights[i]);
        bench.check(shards[i].weight, weights[i]);
      }
    }
  }

  /// The masters, the weights and the moments.
  std::vector<Matrix> snapshot() {
    std::vector<Matrix> all;
    for (const Shard& shard : shards) all.insert(all.end(), {bench.get(shard.master), bench.get(shard.weight)});
    for (const StateTensor& moment : optimizer->state()) all.push_back(bench.get(moment.data));
    return all;
  }

  Bench bench = Bench::on_each_device_and_precision();
  LocalCommunicator alone;
  std::array<Slice, 2> slices{Slice{{"matrix", 3, 2803}, {}}, Slice{{"vector", 0, 37}, {}}};
  std::vector<Matrix> weights, first, second;
  std::vector<Shard> shards;
  std::vector<Tensor> slice_gradients;
  OptimizerConfig config;
  std::unique_ptr<Optimizer> optimizer;
};

TEST_CASE_METHOD(Optimized, "Optimizers of Adam's family follow their formulas, unscale, clip and decay only matrices",
                 "[device]") {
  use(GENERATE(Optimizers::adamw, Optimizers::lamb, Optimizers::onebit_adam));
  follow([&](int number, size_t i, int64_t c, double gradient) {
    const auto bias = [&](double beta) {
      return config.kind == Optimizers::onebit_adam ? 1 : 1 - std::pow(beta, number);
    };
    const double m = (first[i](0, c) = 0.9 * first[i](0, c) + 0.1 * gradient) / bias(0.9);
    const double v = (second[i](0, c) = 0.98 * second[i](0, c) + 0.02 * gradient * gradient) / bias(0.98);
    return m / (std::sqrt(v) + eps);
  });
}

TEST_CASE_METHOD(Optimized, "Optimizer SGD follows its formula, and keeps state only for momentum", "[device]") {
  const double momentum = GENERATE(0.0, 0.9);
  use(Optimizers::sgd, momentum);
  follow(
      [&](int, size_t i, int64_t c, double gradient) { return first[i](0, c) = momentum * first[i](0, c) + gradient; });
  CHECK(optimizer->state().size() == (momentum > 0 ? 2 : 0));
  CHECK(optimizer_bytes(config, 100, 400, 4) == (momentum > 0 ? 400 : 0));
}

TEST_CASE_METHOD(Optimized, "Optimizers change nothing if one gradient is not finite", "[device]") {
  use(GENERATE(Optimizers::adamw, Optimizers::sgd, Optimizers::lamb, Optimizers::onebit_adam), 0.9);
  step(1, random_gradients(1));
  const std::vector<Matrix> before = snapshot();
  for (const double bad : {INFINITY, NAN}) {
    Gradients gradients = random_gradients(1);
    gradients[1](0, 36) = bad;
    step(2, gradients, config.kind == Optimizers::onebit_adam);
  }
  const std::vector<Matrix> after = snapshot();
  for (size_t i = 0; i < before.size(); ++i) check_equal(after[i], before[i]);
}

TEST_CASE_METHOD(Optimized, "Optimizer 1-bit Adam holds weights that had no gradient, and bounds those that had little",
                 "[device]") {
  use(Optimizers::onebit_adam);
  Gradients gradients = random_gradients(0.1);
  gradients[1](0, 0) = 0;
  gradients[1](0, 1) = 1e-9;
  step(1, gradients);
  for (int number = 2; number < 6; ++number) {
    const Matrix before = bench.get(shards[1].master);
    step(number, random_gradients(100), true);
    const Matrix after = bench.get(shards[1].master);
    CHECK(after(0, 0) == before(0, 0));
    CHECK(std::abs(after(0, 1) - before(0, 1)) < 1e-6);
    for (int64_t c = 2; c < after.cols; ++c) {
      CHECK(after(0, c) != before(0, c));
      CHECK(std::abs(after(0, c) - before(0, c)) < rate);
    }
  }
}

TEST_CASE("Each rate schedule warms up in a line and then follows its closed form") {
  using Kind = RateSchedule::Kind;
  const Matrix steps{1, 7, {1, 4, 5, 25, 64, 65, 1600}};
  const auto rates = [&](Kind kind) {
    const RateSchedule schedule{.kind = kind, .peak = 8, .floor = 2, .warmup_steps = 4, .decay_steps = 64};
    return Matrix::of(1, steps.cols, [&](int64_t, int64_t i) { return schedule.at(std::lround(steps(0, i))); });
  };
  check_close(rates(Kind::constant), {1, 7, {2, 8, 8, 8, 8, 8, 8}}, 1e-12);
  check_close(rates(Kind::linear), {1, 7, {2, 8, 8, 6, 2.1, 2, 2}}, 1e-12);
  check_close(rates(Kind::cosine), {1, 7, {2, 8, 8, 6.5, 5 - 3 * std::cos(std::numbers::pi / 60), 2, 2}}, 1e-12);
  check_close(rates(Kind::inverse_sqrt), {1, 7, {2, 8, 16 / std::sqrt(5.0), 3.2, 2, 2, 2}}, 1e-12);
}

TEST_CASE("Without a warm-up, the first step has the peak rate") {
  using Kind = RateSchedule::Kind;
  const Kind kind = GENERATE(Kind::constant, Kind::linear, Kind::cosine, Kind::inverse_sqrt);
  CHECK(RateSchedule{.kind = kind, .peak = 8, .decay_steps = 1}.at(1) == 8);
}

TEST_CASE("The loss scale doubles after a clean window, and halves once overflows outlast the hysteresis") {
  const LossScaleConfig config{.initial = 8, .window = 3, .hysteresis = 2, .min = 1};
  LossScale scale{config.initial};
  std::vector<double> scales;
  for (const char step : std::string_view("...x..xx...x")) {
    if (step == '.') {
      scale.after_clean_step(config);
    } else {
      CHECK(scale.after_overflow(config));
    }
    scales.push_back(scale.scale);
  }
  CHECK(scales == std::vector<double>{8, 8, 16, 16, 16, 16, 8, 4, 4, 4, 8, 8});
}

TEST_CASE("The loss scale gives up at its minimum, and never grows past fp32") {
  const LossScaleConfig config{.initial = 3, .window = 1, .hysteresis = 1, .min = 2};
  LossScale scale{config.initial};
  CHECK(scale.after_overflow(config));
  CHECK(scale.scale == 2);
  CHECK_FALSE(scale.after_overflow(config));
  for (int step = 0; step < 2000; ++step) scale.after_clean_step(config);
  CHECK(scale.scale * scale.scale < std::numeric_limits<float>::max());
}

}  // namespace
}  // namespace megatrain::test
