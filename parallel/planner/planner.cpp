#include "parallel/planner/planner.hpp"

#include <cmath>

#include "parallel/pipeline/stage_cuts.hpp"
#include "parallel/planner/candidates.hpp"

namespace megatrain {
namespace {

/// Rough figures can be too high, so a layout is ruled out by them only past this share of the memory.
constexpr double roughly_full = 1.1;

/// Rounds to the sizes that micro-batches are timed at: 1 to 8, and then four an octave.
int64_t timed_samples(double samples) {
  const double step = std::max(std::exp2(std::floor(std::log2(samples)) - 2), 1.0);
  return std::max<int64_t>(std::llround(std::round(samples / step) * step), 1);
}

/// oneDNN generates code for each shape of GEMM, and segments of many lengths have many shapes.
double generated_code_bytes(const Workload& workload) {
  const auto is_usual = [&](const Sample& sample) {
    return sample.lengths().tokens() == workload.longest_sample && sample.segments.size() < 2;
  };
  if (std::ranges::all_of(workload.samples, is_usual)) return 0;
  return 40e3 * static_cast<double>(std::min<int64_t>(workload.replica.longest, 512));
}

}  // namespace

const BusiestRank& Planner::busiest_rank(const Layout& layout) {
  const int64_t data_ranks = layout.data_ranks(allocation_.ranks);
  return busiest_.try_emplace(data_ranks, workload_, data_ranks).first->second;
}

LayoutModel Planner::model_of(const Layout& layout, int64_t micro_tokens) {
  const PipelineShape shape = layout.pipeline_shape(true);
  const BusiestRank& rank = busiest_rank(layout);
  const int64_t count = rank.micro_batches(micro_tokens, shape);
  const int64_t samples = timed_samples(static_cast<double>(rank.samples) / static_cast<double>(count));
  const PartCosts& parts = parts_
                               .try_emplace({layout.tensor, samples, layout.recompute}, workload_, allocation_,
                                            layout.tensor, samples, layout.recompute)
                               .first->second;
  std::vector<Range>& cuts = cuts_[{shape.ranks, shape.chunks}];
  if (cuts.empty()) cuts = cut_stages(workload_.replica.model, workload_.replica.longest, shape);
  return {workload_, allocation_, layout, parts, cuts, count, rank.flops / static_cast<double>(count) / parts.flops};
}

Prediction Planner::predict_memory(const Layout& layout) {
  const Machine& machine = allocation_.machine;
  const auto ranks = static_cast<int>(allocation_.ranks);
  const auto config_for = [&](int64_t tokens) { return workload_.on(layout, ranks, tokens); };
  const std::vector<int> distinct = model_of(layout, workload_.longest_sample).distinct_ranks();
  std::map<std::pair<int64_t, int>, MemoryPlan> plans;
  const auto plan_of = [&](int64_t tokens, int stage) -> const MemoryPlan& {
    const ReplicaConfig config = config_for(tokens);
    const auto [plan, is_new] = plans.try_emplace({config.micro_tokens, stage});
    if (is_new) plan->second = plan_memory(config, {layout, stage * static_cast<int>(ranks / layout.pipeline), ranks});
    return plan->second;
  };
  const int64_t tokens = workload_.micro_tokens(layout, ranks, gpu_bytes(), [&](int64_t tried, int64_t budget) {
    return std::ranges::any_of(distinct, [&](int stage) { return plan_of(tried, stage).total() > budget; });
  });

  Prediction result{.layout = layout, .micro_tokens = config_for(tokens).micro_tokens};
  const LayoutModel model = model_of(layout, result.micro_tokens);
  result.micro_batches = model.micro_batches();
  result.program_bytes = std::llround(
      machine.reserved + (machine.has_gpus ? 0 : model.gemm_scratch_bytes() + generated_code_bytes(workload_)));
  for (const int stage : distinct) {
    const MemoryPlan& plan = plan_of(tokens, stage);
    const int64_t needed = plan.total() + result.program_bytes + (machine.has_gpus ? 0 : plan.activations.host_bytes());
    const bool has_copy = workload_.saves_from_copy && !machine.has_gpus &&
                          has_room_for_copy(plan.total() + plan.saved, allocation_.memory_a_rank);
    const int64_t copy = has_copy ? plan.saved : 0;
    result.fullness = std::max(result.fullness, fullness(static_cast<double>(plan.total() + result.program_bytes),
                                                         static_cast<double>(plan.activations.host_bytes())));
    if (needed + copy < result.memory_bytes) continue;
    result.memory = plan;
    result.copy_bytes = copy;
    result.memory_bytes = needed + copy;
  }
  return result;
}

void Planner::add_time(Prediction& prediction) {
  prediction.step = model_of(prediction.layout, prediction.micro_tokens).time();
  const double peak = allocation_.speed_of_rank(workload_.replica.precision).peak_flops;
  const double samples_a_second = static_cast<double>(workload_.sequences()) / prediction.step.total();
  prediction.tokens_a_second = samples_a_second * workload_.mean_tokens;
  prediction.mfu = samples_a_second * workload_.mean_flops() / (peak * static_cast<double>(allocation_.ranks));
}

Prediction Planner::predict(const Layout& layout) {
  Prediction prediction = predict_memory(layout);
  add_time(prediction);
  return prediction;
}

double Planner::fullness(double device_bytes, double offloaded_bytes) const {
  const auto capacity = static_cast<double>(allocation_.memory_a_rank);
  if (!allocation_.machine.has_gpus) return (device_bytes + offloaded_bytes) / capacity;
  return std::max(device_bytes / capacity, offloaded_bytes / allocation_.host_memory_a_rank());
}

std::vector<Planner::Candidate> Planner::rough_candidates(bool offload) {
  std::vector<Candidate> candidates;
  for_each_candidate(workload_.replica, allocation_, [&](Layout layout) {
    layout.offload = offload;
    const LayoutModel smallest = model_of(layout, workload_.longest_sample);
    const auto held = [&](int64_t tokens) { return workload_.held_tokens(layout, allocation_.ranks, tokens); };
    const int64_t tokens =
        held(workload_.micro_tokens(layout, allocation_.ranks, gpu_bytes(), [&](int64_t tried, int64_t budget) {
          return smallest.rough_bytes(held(tried)).device > static_cast<double>(budget);
        }));
    const LayoutModel::Bytes bytes = smallest.rough_bytes(tokens);
    Candidate candidate{layout, 0, fullness(bytes.device + allocation_.machine.reserved, bytes.offloaded)};
    if (candidate.fullness < roughly_full)
      candidate.seconds =
          (tokens == workload_.longest_sample ? smallest : model_of(layout, tokens)).rough_time().total();
    candidates.push_back(candidate);
  });
  std::ranges::stable_sort(candidates, {}, &Candidate::seconds);
  return candidates;
}

/// The first few candidates of the first few grids are predicted in full.
std::vector<Prediction> Planner::best_of(std::span<const Candidate> candidates, double most_fullness) {
  constexpr int tried_a_grid = 2;
  constexpr size_t most_grids = 6;
  struct Grid {
    size_t place = 0;  ///< of its best, once it has been tried
    int tried = 0;
    double too_full = roughly_full;  ///< a rough fullness that proved too much
  };
  std::map<std::pair<int64_t, int64_t>, Grid> grids;
  std::vector<Prediction> found;
  for (const auto& [layout, seconds, rough_fullness] : candidates) {
    Grid& grid = grids[{layout.tensor, layout.pipeline}];
    if (grid.tried == tried_a_grid || rough_fullness >= grid.too_full ||
        (grid.tried == 0 && found.size() == most_grids))
      continue;
    Prediction prediction = predict_memory(layout);
    if (prediction.fullness > most_fullness) {
      grid.too_full = rough_fullness * std::min(1.03 * most_fullness / prediction.fullness, 0.99);
      continue;
    }
    add_time(prediction);
    if (grid.tried++ == 0) {
      grid.place = found.size();
      found.push_back(prediction);
    }
    if (prediction.step.total() < found[grid.place].step.total()) found[grid.place] = prediction;
  }
  std::ranges::stable_sort(found, {}, [](const Prediction& one) { return one.step.total(); });
  return found;
}

std::vector<Prediction> Planner::best(size_t count) {
  constexpr double safely_full = 0.95;  // which leaves room for the plan's own error
  const std::vector<Candidate> plain = rough_candidates(false);
  std::vector<Prediction> found = best_of(plain, safely_full);
  if (found.empty() && allocation_.machine.has_gpus) found = best_of(rough_candidates(true), safely_full);
  if (found.empty()) found = best_of(plain, 1);
  if (found.empty() && allocation_.machine.has_gpus) found = best_of(rough_candidates(true), 1);
  found.resize(std::min(found.size(), count));
  return found;
}

Layout Planner::best_or_leanest() {
  const std::vector<Prediction> fitting = best(1);
  return fitting.empty() ? std::ranges::min(rough_candidates(false), {}, &Candidate::fullness).layout
                         : fitting.front().layout;
}

}  // namespace megatrain
