#pragma once

#include "io/sampling/batch_share.hpp"
#include "io/sampling/sampler.hpp"
#include "parallel/replica.hpp"

namespace megatrain {

/// This rank's share of one step, and the whole step's counts.
struct StepBatch {
  MicroBatches micro_batches;
  int64_t tokens = 0;
  int64_t targets = 0;
  double forward_flops = 0;
  std::string error{};  ///< if not empty, the same on all ranks: what is wrong with the data. Nothing is staged then.
};

/// Turns sample numbers into staged micro-batches, one step ahead of the step that is running.
class StepFeed {
 public:
  StepFeed(const Group& data_ranks, const Sampler& sampler, const Replica& replica, int64_t sequences);

  /// Deals the `sequences` samples from `first_sample` on to the data ranks by cost, and stages this rank's.
  /// The batch of the call before stays valid; the back end must have finished with the one before that.
  const StepBatch& prepare(int64_t first_sample);

 private:
  const Group& ranks_;
  const Sampler& sampler_;
  const ModelConfig& model_;
  BatchShare share_;
  Group table_;
  std::array<StepBatch, 2> batches_;
  size_t turn_ = 0;

  Balancer balancer_;
  std::vector<double> costs_;  ///< of the table's samples, padded to an equal part a seat
  std::vector<Sample> samples_;
};

}  // namespace megatrain
