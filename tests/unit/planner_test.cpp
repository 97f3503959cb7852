#include "parallel/planner/planner.hpp"

#include <random>

#include "core/model/pass.hpp"
#include "parallel/planner/candidates.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/presets.hpp"

namespace megatrain::test {
namespace {

using Catch::Matchers::WithinRel;

constexpr double instant = 1e30;

/// GPUs on which only GEMM arithmetic takes time.
Machine ideal_machine() {
  Machine machine;
  machine.has_gpus = true;
  machine.precision = DType::bf16;
  machine.devices_per_node = machine.adapters = 8;
  machine.memory = 80e9;
  machine.host_bandwidth = instant;
  machine.node = machine.adapter = {instant, 0};
  Machine::Speed& speed = machine.speeds[DType::bf16];
  speed.rates.fill(instant);
  speed.peak_flops = speed.rates[Rates::gemm_flops] = 1e14;
  return machine;
}

Workload workload_of(std::string_view name, int64_t layers, int64_t vocab, int64_t length, int64_t sequences) {
  ModelConfig model = preset(name);
  model.layers = layers;
  model.vocab = vocab;
  model.derive();
  const std::vector<int32_t> ids(length, 5);
  const Sample sample{.input = ids, .labels = ids, .source = model.encoder_layers > 0 ? ids : std::vector<int32_t>{}};
  Workload workload{.replica = {.model = model, .precision = DType::bf16, .longest = length, .most_samples = sequences},
                    .longest_sample = sample.lengths().tokens(),
                    .mean_tokens = static_cast<double>(sample.lengths().tokens())};
  workload.add(sample);
  return workload;
}

TEST_CASE("The planner counts six FLOPs a weight and token, and eight in the layers under full recompute") {
  Planner planner(workload_of("gpt2", 3, 1024, 128, 4), {ideal_machine(), 1});
  const double layers = 3.0 * 12 * 768 * 768, head = 768.0 * 1024, tokens = 4 * 128;
  CHECK_THAT(planner.predict({}).step.total() * 1e14, WithinRel(6 * (layers + head) * tokens, 1e-6));
  CHECK_THAT(planner.predict({.recompute = Recompute::full}).step.total() * 1e14,
             WithinRel((8 * layers + 6 * head) * tokens, 1e-6));
}

TEST_CASE("A planned pipeline's bubble has its closed form, for few micro-batches and for many") {
  const int64_t micro_batches = GENERATE(8, 12, 400);
  Workload workload = workload_of("gpt2", 16, 16, 64, micro_batches);
  workload.replica.micro_tokens = 64;
  Planner planner(workload, {ideal_machine(), 4});
  const auto idle_share = [&](PipelineSchedule schedule, int64_t chunks) {
    const PredictedStep step = planner.predict({.pipeline = 4, .schedule = schedule, .chunks = chunks}).step;
    return step.bubble / step.compute * static_cast<double>(micro_batches) / 3;
  };
  CHECK_THAT(idle_share(PipelineSchedule::one_f_one_b, 1), WithinRel(1.0, 0.01));
  CHECK_THAT(idle_share(PipelineSchedule::interleaved, 2), WithinRel(0.5, 0.01));
  CHECK_THAT(idle_share(PipelineSchedule::zero_bubble, 1), WithinRel(1.0 / 3, 0.01));
}

TEST_CASE("A group takes the speed of the slowest link in its ring") {
  Machine machine = ideal_machine();
  machine.devices_per_node = 6;
  machine.island_ranks = 3;
  machine.island_bandwidth = 50;
  machine.node.bandwidth = 30;
  machine.adapters = 2;
  machine.adapter.bandwidth = 12;
  const Allocation allocation(machine, 48);
  CHECK_THAT(1 / allocation.hop({3}).a_byte, WithinRel(50.0, 1e-6));
  CHECK_THAT(1 / allocation.hop({2}).a_byte, WithinRel(30.0, 1e-6));    // ranks 2 and 3 are on two islands
  CHECK_THAT(1 / allocation.hop({8}).a_byte, WithinRel(12.0, 1e-6));    // one adapter
  CHECK_THAT(1 / allocation.hop({8, 6}).a_byte, WithinRel(4.0, 1e-6));  // six ranks share two
  CHECK_THAT(allocation.gather({48})(48), WithinRel(47.0 / 24, 1e-6));  // one ring leaves a node, on both
}

TEST_CASE("ZeRO-1 sends four bytes of gradient and two of weight for each parameter that other ranks keep") {
  Machine machine = ideal_machine();
  machine.node.bandwidth = 1e9;
  Planner planner(workload_of("gpt2", 3, 1024, 128, 4), {machine, 4});
  const Prediction prediction = planner.predict({});
  const double parameters = static_cast<double>(prediction.memory.weights) / 2;
  CHECK_THAT(prediction.step.communication, WithinRel(6 * parameters * 3 / 4 / 1e9, 0.001));
}

TEST_CASE("The planner finds the fullest rank of random layouts") {
  std::mt19937 random(7);
  const auto pick = [&]<class T>(std::initializer_list<T> options) {
    return options.begin()[random() % options.size()];
  };
  for (int draw = 0; draw < 25; ++draw) {
    const Layout layout{.tensor = pick({1, 2}),
                        .pipeline = pick({2, 3, 5, 6}),
                        .schedule = pick({PipelineSchedule::one_f_one_b, PipelineSchedule::zero_bubble}),
                        .chunks = pick({1, 2}),
                        .zero = pick({0, 1, 2, 3}),
                        .recompute = pick({Recompute::none, Recompute::selective, Recompute::full})};
    const auto ranks = static_cast<int>(2 * layout.tensor * layout.pipeline);
    const Workload workload = workload_of(pick({"gpt2", "bart-base", "roberta-base"}), pick({4, 7, 13}),
                                          pick({50, 30000}), 64, pick({6, 200}));
    const Prediction prediction = Planner(workload, {ideal_machine(), ranks}).predict(layout);
    int64_t fullest = 0;
    for (int rank = 0; rank < ranks; rank += static_cast<int>(2 * layout.tensor))
      fullest = std::max(
          fullest, plan_memory(workload.on(layout, ranks, prediction.micro_tokens), {layout, rank, ranks}).total());
    CAPTURE(draw);
    CHECK(prediction.memory_bytes == fullest);
  }
}

TEST_CASE("The search comes within 3% of trying every layout in full") {
  Machine machine = ideal_machine();
  machine.devices_per_node = machine.adapters = 2;
  machine.memory = GENERATE(0.5e9, 8e9);
  machine.overlap = 0.5;
  machine.node = {1e11, 1e-6};
  machine.adapter = {5e9, 1e-5};
  Planner planner(workload_of("gpt2", 7, 2000, 256, 24), {machine, 4});
  double least = instant;
  for_each_candidate(planner.workload().replica, planner.allocation(), [&](const Layout& layout) {
    const Prediction prediction = planner.predict(layout);
    if (prediction.fullness <= 0.95) least = std::min(least, prediction.step.total());
  });
  CHECK_THAT(planner.best(1).at(0).step.total(), WithinRel(least, 0.03));
}

}  // namespace
}  // namespace megatrain::test
