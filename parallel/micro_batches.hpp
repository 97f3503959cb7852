#pragma once

#include "core/model/micro_batch.hpp"
#include "parallel/balancer.hpp"
#include "parallel/process_grid.hpp"
#include "parallel/replica_config.hpp"

namespace megatrain {

/// A rank's samples, packed into micro-batches of similar size. It keeps its staging memory for the next ones.
class MicroBatches {
 public:
  MicroBatches(Backend& backend, const ReplicaConfig& config, const ProcessGrid& grid)
      : backend_(&backend), config_(&config), grid_(&grid) {}

  /// All data ranks call this together and get the same number, as they meet inside micro-batches. Some may be empty.
  /// The back end must have finished with the previous ones. No sample is longer than `micro_tokens`.
  void pack(std::span<const Sample> samples);

  std::span<const StagedBatch> staged() const { return std::span(staged_).first(count_); }

 private:
  std::span<const Balancer::Placed> deal(int64_t bins);

  Backend* backend_;
  const ReplicaConfig* config_;
  const ProcessGrid* grid_;

  std::vector<StagedBatch> staged_;
  int64_t count_ = 0;
  Balancer balancer_;
  std::vector<double> lengths_;
  std::vector<const Sample*> members_;
};

}  // namespace megatrain
