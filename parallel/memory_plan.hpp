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
  int64_t saved = 0;  ///< its share of a checkpoint, which is no part of the total

  /// All but what is offloaded.
  int64_t total() const { return weights + gradients + optimizer + activations.device_bytes(); }
};

/// Whether the model and the copy that checkpoints are saved from leave enough of a host's memory.
constexpr bool has_room_for_copy(int64_t both, int64_t memory) { return both <= memory / 4 * 3; }

/// Takes the largest micro-batches through the real code of the rank at `place`, without running it or meeting another
/// rank.
MemoryPlan plan_memory(const ReplicaConfig& config, const Place& place);

}  // namespace megatrain
