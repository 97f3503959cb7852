#pragma once

#include <span>

#include "core/communicator.hpp"
#include "core/model/parameters.hpp"
#include "core/optimizer/optimizer_config.hpp"

namespace megatrain {

struct OptimizerGroups {
  Communicator& world;
  Communicator& data;
  Communicator& shards;  ///< the data ranks that share one copy of the state
};

struct OptimizerStep {
  int64_t number = 1;  ///< of this update, from 1; skipped steps do not count
  double rate = 0;
  double loss_scale = 1;  ///< gradients and their norm carry it
  /// Gradients have not been summed over data ranks, so their norm tells only whether all are finite.
  bool compressed = false;
};

/// Updates a rank's shards. All ranks make the same calls, and none waits for the device.
class Optimizer : Immovable {
 public:
  virtual ~Optimizer() = default;

  /// Adds this rank's share of the squared gradient norm to `total`, fp64 [1].
  virtual void add_squared_norm(const OptimizerStep& step, const Tensor& total) = 0;
  /// Changes nothing unless the norm, which is the sum of all ranks' shares, is finite.
  virtual void update(const OptimizerStep& step, const Tensor& squared_norm) = 0;
  /// What a checkpoint holds. It starts as zeros, and may be set until the first update.
  virtual std::vector<StateTensor> state() const = 0;
};

/// `shards` has every parameter of the model, in the same order on all ranks. 1-bit Adam also needs, for each, this
/// rank's gradient of the whole slice: empty if it lacks the parameter, and otherwise with the shard's as a part of it.
std::unique_ptr<Optimizer> make_optimizer(Backend& backend, const OptimizerConfig& config,
                                          std::span<const Shard> shards, const OptimizerGroups& groups,
                                          std::span<const Tensor> slice_gradients = {});

/// The memory of an optimizer on a rank that computes with `held` elements and keeps the master values of `mastered`.
int64_t optimizer_bytes(const OptimizerConfig& config, int64_t mastered, int64_t held, int data_ranks);

}  // namespace megatrain
