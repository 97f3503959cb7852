#include <numeric>
#include <random>

#include "core/error.hpp"
#include "parallel/layout.hpp"
#include "parallel/pipeline/replay.hpp"
#include "parallel/pipeline/stage_cuts.hpp"
#include "tests/support/catch.hpp"

namespace megatrain::test {
namespace {

double replay_evenly(const PipelineShape& shape, const std::vector<ActionList>& lists) {
  return replay(shape, lists, std::vector<StageTimes>(shape.stages()));
}

/// Idle time over busy time.
double bubble(const PipelineShape& shape, int micro_batches) {
  return replay_evenly(shape, make_schedule(shape, micro_batches)) / (3.0 * micro_batches * shape.chunks) - 1;
}

/// Each chunk takes each micro-batch through its passes once, in order.
bool does_all_the_work(const PipelineShape& shape, const ActionList& list, int micro_batches) {
  std::vector expected{Work::forward};
  if (shape.backward == Backward::whole) expected.push_back(Work::backward);
  if (shape.backward == Backward::split)
    expected.insert(expected.end(), {Work::backward_input, Work::backward_weights});
  std::vector<size_t> done(static_cast<size_t>(micro_batches) * shape.chunks);
  for (const Action& action : list.actions) {
    if (action.work == Work::exchange) continue;
    if (expected.at(done.at(action.micro_batch * shape.chunks + action.chunk)++) != action.work) return false;
  }
  return std::ranges::count(done, expected.size()) == std::ssize(done);
}

std::vector<ActionList> proven_schedule(const PipelineShape& shape, int micro_batches) {
  CAPTURE(shape.ranks, shape.chunks, shape.backward, micro_batches);
  std::vector<ActionList> lists = make_schedule(shape, micro_batches);
  REQUIRE_NOTHROW(replay_evenly(shape, lists));
  REQUIRE(std::ranges::all_of(lists, [&](auto& list) { return does_all_the_work(shape, list, micro_batches); }));
  return lists;
}

TEST_CASE("Short pipelines finish with unbuffered sends on every count of micro-batches, in the planned memory") {
  const int ranks = GENERATE(range(1, 9));
  const PipelineShape shape{ranks, ranks == 1 ? 1 : GENERATE(1, 2, 3, 4),
                            GENERATE(Backward::none, Backward::whole, Backward::split)};
  const std::vector<ActionList> planned = make_schedule(shape, steady_micro_batches(shape));
  for (int micro_batches = 0; micro_batches <= 6 * ranks; ++micro_batches) {
    const std::vector<ActionList> lists = proven_schedule(shape, micro_batches);
    CAPTURE(shape.ranks, shape.chunks, shape.backward, micro_batches);
    REQUIRE(std::ranges::equal(lists, planned, [](const ActionList& list, const ActionList& most) {
      return list.slots <= most.slots && list.gradient_slots <= most.gradient_slots && list.inboxes <= most.inboxes;
    }));
  }
}

TEST_CASE("Pipelines of up to 64 stages finish with unbuffered sends, on fewer micro-batches than stages or more") {
  std::mt19937 random(1);
  const auto below = [&](int limit) { return static_cast<int>(random() % limit); };
  for (int ranks = 9; ranks <= 64; ++ranks) {
    for (const Backward backward : {Backward::none, Backward::whole, Backward::split}) {
      for (const int chunks : {1, 2 + below(2)}) {
        proven_schedule({ranks, chunks, backward}, below(ranks));
        proven_schedule({ranks, chunks, backward}, ranks + below(ranks + 2));
      }
    }
  }
}

TEST_CASE("The checker finds the deadlock of ranks that send before they receive") {
  const PipelineShape shape{2};
  std::vector<ActionList> lists = make_schedule(shape, 4);
  for (ActionList& list : lists) {
    std::vector<Action> apart;
    for (Action action : list.actions) {
      const Action receive{.work = Work::exchange, .receives = std::exchange(action.receives, {})};
      apart.insert(apart.end(), {action, receive});
    }
    list.actions = apart;
  }
  CHECK_THROWS_WITH(replay_evenly(shape, lists), Catch::Matchers::StartsWith("deadlock: rank 0 waits"));
}

TEST_CASE("The checker finds a message out of order, and a slot that is used twice") {
  const PipelineShape shape{2};
  std::vector<ActionList> lists = make_schedule(shape, 4);
  SECTION("a message") {
    lists[1].actions.front().receives.front().micro_batch = 1;
    CHECK_THROWS_WITH(replay_evenly(shape, lists), "stage 1 gets the wrong message for micro-batch 1");
  }
  SECTION("a slot") {
    for (Action& action : lists[0].actions) action.slot = 0;
    CHECK_THROWS_WITH(replay_evenly(shape, lists), "stage 0 lacks the data of micro-batch 0");
  }
}

TEST_CASE("Replayed schedules have the published bubbles") {
  const int ranks = GENERATE(2, 3, 4, 8, 16);
  const int micro_batches = ranks * GENERATE(1, 2, 5);
  const int chunks = GENERATE(1, 2, 4);
  CAPTURE(ranks, micro_batches, chunks);
  const double plain = (ranks - 1.0) / micro_batches;
  CHECK_THAT(bubble({ranks, chunks, Backward::whole}, micro_batches), Catch::Matchers::WithinRel(plain / chunks, 1e-9));
  CHECK(bubble({ranks, chunks, Backward::split}, micro_batches) <= plain / chunks / 3 + 1e-12);
  for (const int uneven : {1, ranks - 1, micro_batches + 1})
    CHECK_THAT(bubble({ranks, 1, Backward::whole}, uneven), Catch::Matchers::WithinRel((ranks - 1.0) / uneven, 1e-9));
}

TEST_CASE("1F1B keeps a micro-batch for each stage from its own on, and zero-bubble no more than its first stage") {
  constexpr int ranks = 6;
  for (int rank = 0; rank < ranks; ++rank) {
    CHECK(make_schedule({ranks, 1, Backward::whole}, 40, rank).slots == ranks - rank);
    CHECK(make_schedule({ranks, 1, Backward::split}, 40, rank).slots == ranks);
    CHECK(make_schedule({ranks, 2, Backward::none}, 40, rank).slots == 1);
  }
}

TEST_CASE("One micro-batch takes the sum of its stages' and messages' times") {
  const std::vector<StageTimes> times{{1, 2, 4, 0.5}, {8, 16, 32, 0.25}};
  CHECK(replay({2}, make_schedule({2}, 1), times) == 63.75);
}

TEST_CASE("Tensor ranks are neighbours, then ZeRO shards, their replicas, and pipeline stages") {
  const Layout layout{.tensor = 8, .pipeline = 4, .zero_shards = 6};
  const Place place(layout, ((3 * 32 + 17) * 6 + 4) * 8 + 5, 6144);
  const auto pair = [](Coordinate coordinate) { return std::pair{coordinate.rank, coordinate.size}; };
  CHECK(pair(place.tensor) == std::pair{5, 8});
  CHECK(pair(place.shard) == std::pair{4, 6});
  CHECK(pair(place.replica) == std::pair{17, 32});
  CHECK(pair(place.data) == std::pair{17 * 6 + 4, 192});
  CHECK(pair(place.pipeline) == std::pair{3, 4});
}

double cost_of(const std::vector<double>& costs, Range parts) {
  return std::accumulate(costs.begin() + parts.first, costs.begin() + parts.end(), 0.0);
}

/// By trying every cut.
double least_bottleneck(const std::vector<double>& costs, Range parts, int stages) {
  double best = cost_of(costs, parts);
  for (int64_t count = 1; stages > 1 && count < parts.count; ++count) {
    const Range rest{parts.first + count, parts.count - count};
    best = std::min(best, std::max(cost_of(costs, {parts.first, count}), least_bottleneck(costs, rest, stages - 1)));
  }
  return best;
}

TEST_CASE("Stages hold every part once, and the costliest is as cheap as any cut makes it") {
  std::mt19937 random(2);
  for (int draw = 0; draw < 300; ++draw) {
    std::vector<double> costs(2 + random() % 9);
    for (double& cost : costs) cost = 1 + static_cast<double>(random() % 9);
    const PipelineShape shape{static_cast<int>(1 + random() % 4), static_cast<int>(1 + random() % 3)};
    CAPTURE(costs, shape.ranks, shape.chunks);
    const std::vector<Range> cuts = cut_stages(costs, shape);
    REQUIRE(std::ssize(cuts) == shape.stages());
    int64_t next = 0;
    double costliest = 0;
    for (const Range cut : cuts) {
      REQUIRE(cut.first == std::exchange(next, cut.end()));
      REQUIRE((cut.count > 0 || costs.size() < cuts.size()));
      costliest = std::max(costliest, cost_of(costs, cut));
    }
    REQUIRE((next == std::ssize(costs) && cuts.front().count > 0 && cuts.back().count > 0));
    REQUIRE(costliest == least_bottleneck(costs, {0, next}, shape.stages()));
  }
}

TEST_CASE("The stage with a large head gets fewer layers") {
  // GPT-2's head has the arithmetic of about five of its layers.
  ModelConfig model{.objective = Objective::causal, .layers = 12, .hidden = 768, .heads = 12, .ffn = 3072};
  model.vocab = 50257;
  model.derive();
  CHECK(cut_stages(model, 1024, {2}).front().count == 8);
}

TEST_CASE("Chunks that do not divide the layers still leave the ranks level") {
  const std::vector<double> costs(12, 1.0);
  const PipelineShape shape{2, 4};
  const std::vector<Range> cuts = cut_stages(costs, shape);
  int64_t on_first_rank = 0;
  for (int chunk = 0; chunk < shape.chunks; ++chunk) on_first_rank += cuts[shape.stage(0, chunk)].count;
  CHECK(on_first_rank == 6);
}

}  // namespace
}  // namespace megatrain::test
