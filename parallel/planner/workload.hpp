#pragma once

#include <vector>

#include "core/function_ref.hpp"
#include "core/model/sample.hpp"
#include "parallel/replica_config.hpp"

namespace megatrain {

/// A run, as far as its speed and memory go, before it has a layout.
struct Workload {
  ReplicaConfig replica;       ///< its `micro_tokens` is 0 where they take their default
  int64_t longest_sample = 0;  ///< source and input together
  bool saves_from_copy = false;
  double mean_tokens = 0;
  std::vector<Sample> samples{};  ///< the run's first, which stand for all; `micro_tokens` and `on` need none
  std::vector<double> flops{};    ///< of each sample's forward and backward pass, with nothing recomputed

  int64_t sequences() const { return replica.most_samples; }
  void add(Sample sample);
  double mean_flops() const;

  /// The given number or else the default, which is the same for any speed of the machine and any free memory, so that
  /// runs repeat. `too_large` tells whether a number would take more than the bytes that it is given.
  int64_t micro_tokens(const Layout& layout, int64_t ranks, int64_t gpu_bytes,
                       FunctionRef<bool(int64_t tokens, int64_t bytes)> too_large) const;
  /// No micro-batch needs room for more than a data rank's share of a step.
  int64_t held_tokens(const Layout& layout, int64_t ranks, int64_t micro_tokens) const {
    return std::min(micro_tokens, ceil_div(sequences(), layout.data_ranks(ranks)) * longest_sample);
  }
  ReplicaConfig on(const Layout& layout, int64_t ranks, int64_t micro_tokens) const;
};

/// The data rank that a step waits for.
struct BusiestRank {
  BusiestRank(const Workload& workload, int64_t data_ranks);

  int64_t samples = 0;
  double tokens = 0, flops = 0;
  bool has_equal_samples = false;

  int64_t micro_batches(int64_t micro_tokens, const PipelineShape& shape) const;
};

}  // namespace megatrain
