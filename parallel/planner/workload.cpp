#include "parallel/planner/workload.hpp"

#include <cmath>
#include <numeric>

#include "core/model/cost.hpp"
#include "parallel/balancer.hpp"

namespace megatrain {
namespace {

/// Half the rows cost a CPU's GEMMs a percent or two, which is worth it once the activations take most of a GB.
int64_t tokens_on_cpu(const ReplicaConfig& config) {
  const ModelConfig& model = config.model;
  const int64_t saved_a_token = model.all_layers() * (8 * model.hidden + 2 * model.ffn) + model.vocab;
  return config.training && saved_a_token > 160'000 ? 1024 : 2048;
}

}  // namespace

void Workload::add(Sample sample) {
  flops.push_back(3 * forward_flops(replica.model, sample.lengths()));
  samples.push_back(std::move(sample));
}

double Workload::mean_flops() const {
  return std::reduce(flops.begin(), flops.end()) / static_cast<double>(flops.size());
}

int64_t Workload::micro_tokens(const Layout& layout, int64_t ranks, int64_t gpu_bytes,
                               FunctionRef<bool(int64_t, int64_t)> too_large) const {
  if (replica.micro_tokens > 0) return replica.micro_tokens;
  int64_t tokens = gpu_bytes > 0 ? 32768 : tokens_on_cpu(replica);
  if (layout.pipeline > 1 && replica.training) {
    const int64_t own = std::llround(std::ceil(mean_tokens)) * ceil_div(sequences(), layout.data_ranks(ranks));
    tokens = std::min(tokens, ceil_div(own, 8 * layout.pipeline));  // idle for under an eighth of its work
  }
  const int64_t budget = gpu_bytes / 100 * 85;  // the libraries need the rest
  while (gpu_bytes > 0 && tokens > longest_sample && too_large(tokens, budget)) tokens /= 2;
  return std::max(tokens, longest_sample);
}

ReplicaConfig Workload::on(const Layout& layout, int64_t ranks, int64_t micro_tokens) const {
  ReplicaConfig config = replica;
  config.layout = layout;
  config.micro_tokens = held_tokens(layout, ranks, micro_tokens);
  return config;
}

BusiestRank::BusiestRank(const Workload& workload, int64_t data_ranks)
    : samples(ceil_div(workload.sequences(), data_ranks)),
      has_equal_samples(std::ranges::all_of(workload.samples, [&](const Sample& sample) {
        return sample.lengths().tokens() == workload.samples.front().lengths().tokens();
      })) {
  const double mean_flops = workload.mean_flops();
  flops = mean_flops * static_cast<double>(samples);
  // Many samples a rank come out even, and some hundreds of ranks meet the worst case as surely as more do.
  if (constexpr int64_t many = 16, most_ranks = 256; !has_equal_samples && samples < many && data_ranks > 1) {
    const int64_t ranks = std::min(data_ranks, most_ranks);
    const int64_t dealt = ceil_div(workload.sequences() * ranks, data_ranks);
    const int64_t steps = ceil_div(std::ssize(workload.samples), dealt);
    const std::vector<double>& each = workload.flops;
    std::vector<double> costs(dealt);
    Balancer balancer;
    flops = 0;
    for (int64_t step = 0; step < steps; ++step) {
      for (int64_t i = 0; i < dealt; ++i) costs[i] = each[(step * dealt + i) % std::ssize(each)];
      std::vector<double> loads(ranks);
      for (const auto& [rank, index] : balancer.deal(costs, ranks)) loads[rank] += costs[index];
      flops += std::ranges::max(loads) / static_cast<double>(steps);
    }
  }
  tokens = workload.mean_tokens * flops / mean_flops;
}

int64_t BusiestRank::micro_batches(int64_t micro_tokens, const PipelineShape& shape) const {
  const int64_t all = std::llround(tokens);
  const int64_t filled = has_equal_samples ? micro_tokens - micro_tokens % (all / samples) : micro_tokens;
  return std::min(round_up(ceil_div(all, filled), shape.round()), samples);
}

}  // namespace megatrain
