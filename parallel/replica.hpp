#pragma once

#include "core/model/position_table.hpp"
#include "core/model/stage.hpp"
#include "core/optimizer/optimizer.hpp"
#include "parallel/devices.hpp"
#include "parallel/micro_batches.hpp"
#include "parallel/sharded_parameters.hpp"

namespace megatrain {

struct ReplicaConfig {
  ModelConfig model;
  ShardedParameters::Options state;
  RandomKey seed;
  int64_t micro_tokens = 0;
  int64_t longest = 0;  ///< tokens in any sample
  OptimizerConfig optimizer{};
  LossConfig loss{};
};

/// Bytes on one rank's back end.
struct MemoryPlan {
  int64_t weights = 0;
  int64_t gradients = 0;
  int64_t optimizer = 0;  ///< with the master weights
  int64_t activations = 0;
  int64_t block = 0, scratch = 0;  ///< the workspace's part of those

  int64_t total() const { return weights + gradients + optimizer + activations; }
};

/// Walks the model over its largest micro-batch without running it.
MemoryPlan plan_memory(const Devices& devices, const ReplicaConfig& config);

/// This rank's part of one data-parallel copy of the model, with the memory to run it.
class Replica : Immovable {
 public:
  Replica(const Devices& devices, const ReplicaConfig& config, const MemoryPlan& memory);

  const ReplicaConfig& config() const { return config_; }
  int64_t parameter_count() const { return table_.logical_size(); }
  ShardedParameters& parameters() { return parameters_; }
  MicroBatches make_micro_batches() const;

  /// Each of these adds this rank's targets' cross entropies to `loss_sum`, fp64 [1].
  void evaluate(const MicroBatches& batches, const Tensor& loss_sum);
  /// Leaves each shard the gradient of all ranks' summed loss, times `gradient_scale`.
  void compute_gradients(const MicroBatches& batches, const Tensor& loss_sum, float gradient_scale);

 private:
  Pass begin_pass(const StagedBatch& batch, const Tensor& loss_sum);

  const Devices& devices_;
  ReplicaConfig config_;
  ParameterTable table_;
  Stage stage_;
  ShardedParameters parameters_;
  PositionTable position_table_;
  Buffer activations_;
  Arena arena_;
  Workspace workspace_;
  Stage::Saved saved_;
};

}  // namespace megatrain
