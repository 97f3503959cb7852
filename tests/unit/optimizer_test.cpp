#include <optional>

#include "core/optimizer/adamw.hpp"
#include "core/optimizer/loss_scale.hpp"
#include "core/optimizer/rate_schedule.hpp"
#include "tests/support/bench.hpp"

namespace megatrain::test {
namespace {

/// A matrix longer than one chunk, and a vector, under AdamW.
class Optimized {
 public:
  static constexpr AdamWConfig config{.betas = {0.9, 0.98}, .eps = 1e-3, .weight_decay = 0.1, .clip_norm = 10};
  static constexpr double rate = 0.05, loss_scale = 64;

  Optimized() {
    for (const Slice& slice : slices) {
      const Matrix& start = weights.emplace_back(bench.random(1, slice.parameter.size()));
      const Tensor master = bench.put(start, DType::fp32);
      shards.push_back({&slice,
                        {0, start.cols},
                        master,
                        bench.precision() == DType::fp32 ? master : bench.put(start),
                        bench.put({1, start.cols}, DType::fp32)});
    }
    optimizer.emplace(bench.backend(), config, shards);
  }

  void step(int64_t number, const std::array<Matrix, 2>& gradients) {
    for (size_t i = 0; i < shards.size(); ++i) {
      bench.set(shards[i].gradient,
                Matrix::of(1, gradients[i].cols, [&](int64_t, int64_t c) { return loss_scale * gradients[i](0, c); }));
    }
    const Tensor squared_norm = bench.put({1, 1}, DType::fp64);
    optimizer->add_squared_norm(squared_norm);
    optimizer->update(number, rate, squared_norm, loss_scale);
  }

  std::array<Matrix, 2> random_gradients(double bound) {
    return {bench.random(1, weights[0].cols, bound), bench.random(1, weights[1].cols, bound)};
  }

  Bench bench = Bench::on_each_device_and_precision();
  std::array<Slice, 2> slices{Slice{{"matrix", 3, 2803}, {}}, Slice{{"vector", 0, 37}, {}}};
  std::vector<Matrix> weights;
  std::vector<Shard> shards;
  std::optional<AdamW> optimizer;
};

TEST_CASE_METHOD(Optimized, "AdamW follows its formula, unscales, clips large gradients and decays only matrices",
                 "[device]") {
  std::array<Matrix, 2> first{Matrix{1, weights[0].cols}, Matrix{1, weights[1].cols}}, second = first;
  for (int number = 1; number <= 4; ++number) {
    const auto gradients = random_gradients(number % 2 == 0 ? 2 : 0.01);
    step(number, gradients);
    const double norm = std::sqrt(sum(2, [&](int64_t i) {
      return sum(gradients[i].cols, [&](int64_t c) { return std::pow(gradients[i](0, c), 2); });
    }));
    for (size_t i = 0; i < shards.size(); ++i) {
      for (int64_t c = 0; c < weights[i].cols; ++c) {
        const double gradient = gradients[i](0, c) * std::min(1.0, config.clip_norm / norm);
        const double m = (first[i](0, c) = 0.9 * first[i](0, c) + 0.1 * gradient) / (1 - std::pow(0.9, number));
        const double v =
            (second[i](0, c) = 0.98 * second[i](0, c) + 0.02 * gradient * gradient) / (1 - std::pow(0.98, number));
        weights[i](0, c) -=
            rate * (m / (std::sqrt(v) + config.eps) + (i == 0 ? config.weight_decay * weights[i](0, c) : 0));
      }
      bench.check(shards[i].master, weights[i]);
      bench.check(shards[i].weight, weights[i]);
    }
  }
}

TEST_CASE_METHOD(Optimized, "One gradient that is not finite leaves all weights and moments as they were", "[device]") {
  auto gradients = random_gradients(1);
  gradients[1](0, 36) = GENERATE(INFINITY, NAN);
  step(1, gradients);
  for (size_t i = 0; i < shards.size(); ++i) {
    check_equal(bench.get(shards[i].master), weights[i]);
    check_equal(bench.get(shards[i].weight), weights[i]);
  }
  for (const StateTensor& moment : optimizer->state()) check_equal(bench.get(moment.data), {1, moment.data.cols});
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
