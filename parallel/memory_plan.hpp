#pragma once

#include "parallel/pipeline/activation_memory.hpp"
#include "parallel/replica_config.hpp"

namespace megatrain {

/// One rank's bytes.
struct MemoryPlan {
  int64_t weights = 0;
  int64_t gradients = 0;
  int64_t optimizer = 0;  ///< with the master weights
  ActivationPlan activations{};

  /// All but what is offloaded.
  int64_t total() const { return weights + gradients + optimizer + activations.device_bytes(); }
};

/// Takes the largest micro-batches through the real code of the rank at `place`, without running it or meeting another
/// rank. `staging` only lends host memory for one of them.
MemoryPlan plan_memory(Backend& staging, const ReplicaConfig& config, const Place& place);

}  // namespace megatrain
