#include "parallel/planner/candidates.hpp"

#include "core/model/stage.hpp"

namespace megatrain {
namespace {

constexpr int64_t most_tensor_ranks = 64, most_pipeline_ranks = 128, most_stages = 256;

/// ZeRO stages with their shards. Stage 0 is never better than 1, which sends less and keeps less.
std::vector<std::pair<int64_t, int64_t>> zero_settings(const OptimizerConfig& optimizer, int64_t data_ranks,
                                                       int64_t data_ranks_a_node) {
  // All data ranks, and then groups from about one node's, each some four times the last.
  std::vector<int64_t> groups{0};
  for (int64_t shards = std::max<int64_t>(data_ranks_a_node, 2); 2 * shards <= data_ranks; ++shards) {
    if (data_ranks % shards == 0 && shards >= 4 * groups.back()) groups.push_back(shards);
  }
  const bool needs_whole_gradients = optimizer.kind == OptimizerConfig::Kind::onebit_adam;
  std::vector<std::pair<int64_t, int64_t>> settings;
  for (int64_t zero = 1; zero <= (data_ranks == 1 || needs_whole_gradients ? 1 : 3); ++zero) {
    for (const int64_t shards : groups) settings.emplace_back(zero, shards);
  }
  return settings;
}

/// Schedules with their chunks.
std::vector<std::pair<PipelineSchedule, int64_t>> schedules(int64_t pipeline, int64_t parts) {
  using enum PipelineSchedule;
  if (pipeline == 1) return {{one_f_one_b, 1}};
  std::vector<std::pair<PipelineSchedule, int64_t>> all;
  for (const int64_t chunks : {1, 2, 3, 4, 6, 8}) {
    if (pipeline * chunks > std::min(parts, most_stages)) break;
    all.emplace_back(chunks == 1 ? one_f_one_b : interleaved, chunks);
    all.emplace_back(zero_bubble, chunks);
  }
  return all;
}

}  // namespace

void for_each_candidate(const ReplicaConfig& config, const Allocation& allocation,
                        FunctionRef<void(const Layout&)> visit) {
  const int64_t ranks = allocation.ranks, parts = all_parts(config.model).count;
  for (int64_t tensor = 1; tensor <= most_tensor_ranks; ++tensor) {
    for (int64_t pipeline = 1; pipeline <= std::min(parts, most_pipeline_ranks); ++pipeline) {
      if (ranks % (tensor * pipeline) != 0 || !tensor_fault(config.model, tensor).empty()) continue;
      const auto zeros =
          zero_settings(config.optimizer, ranks / (tensor * pipeline), allocation.ranks_per_node / tensor);
      for (const auto& [schedule, chunks] : schedules(pipeline, parts)) {
        for (const auto& [zero, shards] : zeros) {
          for (const Recompute recompute : {Recompute::none, Recompute::selective, Recompute::full})
            visit({tensor, pipeline, schedule, chunks, zero, shards, recompute});
        }
      }
    }
  }
}

}  // namespace megatrain
