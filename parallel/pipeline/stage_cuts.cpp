#include "parallel/pipeline/stage_cuts.hpp"

#include <numeric>

namespace megatrain {
namespace {

/// For each stage, the earliest part at which it can start if neither it nor any later one costs more than `limit`.
/// `before[i]` is the cost of the parts before part i.
std::vector<int64_t> earliest_starts(std::span<const double> before, int stages, double limit) {
  std::vector<int64_t> starts(stages + 1, std::ssize(before) - 1);
  for (int stage = stages; stage-- > 0;) {
    const int64_t end = starts[stage + 1];
    int64_t& start = starts[stage] = end;
    while (start > 0 && before[end] - before[start - 1] <= limit) --start;
  }
  return starts;
}

}  // namespace

std::vector<Range> cut_stages(std::span<const double> costs, const PipelineShape& shape) {
  std::vector<double> before(costs.size() + 1);
  std::partial_sum(costs.begin(), costs.end(), before.begin() + 1);
  const int stages = shape.stages();
  double limit = before.back();
  for (double too_low = 0; limit - too_low > 1e-12 * limit;) {
    const double middle = (too_low + limit) / 2;
    (earliest_starts(before, stages, middle).front() == 0 ? limit : too_low) = middle;
  }
  limit *= 1 + 1e-9;  // equal stages may differ by rounding
  const std::vector<int64_t> earliest = earliest_starts(before, stages, limit);

  const int64_t parts = std::ssize(costs);
  std::vector<double> due(shape.ranks, before.back() / shape.ranks);
  std::vector<Range> cuts;
  int64_t first = 0;
  for (int stage = 0; stage + 1 < stages; ++stage) {
    const auto cost = [&](int64_t end) { return before[end] - before[first]; };
    const int chunks_left = shape.chunks - stage / shape.ranks;
    const double aim = due[stage % shape.ranks] / chunks_left;
    int64_t end = std::min(std::max(first + 1, earliest[stage + 1]), parts - 1);
    while (end < parts - (stages - 1 - stage) && cost(end + 1) <= limit && cost(end + 1) - aim < aim - cost(end)) ++end;
    due[stage % shape.ranks] -= cost(end);
    cuts.push_back({first, end - first});
    first = end;
  }
  cuts.push_back({first, parts - first});
  return cuts;
}

std::vector<Range> cut_stages(const ModelConfig& model, int64_t longest, const PipelineShape& shape) {
  const SampleLengths lengths{static_cast<int32_t>(longest),
                              static_cast<int32_t>(model.encoder_layers > 0 ? longest : 0)};
  std::vector<double> costs(model.all_layers() + 1);
  for (int64_t part = 0; part < std::ssize(costs); ++part) costs[part] = forward_flops(model, part, lengths);
  return cut_stages(costs, shape);
}

}  // namespace megatrain
