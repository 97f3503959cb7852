#pragma once

#include "parallel/devices.hpp"
#include "parallel/memory_plan.hpp"
#include "parallel/micro_batches.hpp"
#include "parallel/pipeline/interpreter.hpp"

namespace megatrain {

/// This rank's part of one data-parallel copy of the model, with the memory to run it. All ranks make each call.
class Replica : Immovable {
 public:
  Replica(const Devices& devices, const ReplicaConfig& config, const MemoryPlan& memory);

  const ReplicaConfig& config() const { return config_; }
  const ModelShare& share() const { return share_; }
  int64_t parameter_count() const { return share_.parameter_count(); }
  ShardedParameters& parameters() { return parameters_; }
  MicroBatches make_micro_batches() const { return {devices_.backend(), config_, devices_.grid()}; }

  /// Each of these adds this rank's targets' cross entropies to `loss_sum`, fp64 [1].
  void evaluate(const MicroBatches& batches, const Tensor& loss_sum);
  /// Leaves each shard the gradient of the `summed` loss, times `gradient_scale`.
  void compute_gradients(const MicroBatches& batches, const Tensor& loss_sum, float gradient_scale,
                         Summed summed = Summed::all_ranks);

 private:
  Links links() const {
    return {devices_.tensor(), devices_.pipeline(), devices_.shards(), devices_.replicas(), *tied_};
  }

  const Devices& devices_;
  ReplicaConfig config_;
  ModelShare share_;
  Group tied_ranks_;
  std::unique_ptr<Communicator> tied_;
  ShardedParameters parameters_;
  Interpreter interpreter_;
};

}  // namespace megatrain
