#pragma once

#include "core/communicator.hpp"
#include "core/model/micro_batch.hpp"
#include "core/model/parameters.hpp"

namespace megatrain {

/// One micro-batch on its way through the model. Layers keep nothing of it: what they save for the backward pass lies
/// in its arena, so several can be in flight.
struct Pass {
  Backend& backend;
  Arena& arena;
  Communicator& tensor_group;
  ParameterAccess& parameters;
  MicroBatch batch;
  bool training = false;  ///< dropout is on, and a backward pass follows

  Tensor loss_sum{};         ///< fp64 [1]; the head adds each target's cross entropy to it
  float gradient_scale = 1;  ///< the loss scale over the step's target count
  Tensor rotary_table{};     ///< see Rotate; absent with learned positions
  int64_t longest = 0;       ///< the most tokens in any sample of the run

  Dropout dropout(const Dropout& site) const { return training ? site : Dropout{}; }

  /// `values` after dropout at `site`, in new memory unless nothing is dropped. Its backward pass is the same.
  Tensor dropped(const Tensor& values, const Dropout& site, const RowCoordinates& rows) {
    if (dropout(site).rate == 0) return values;
    const Tensor output = arena.take_like(values);
    launch(backend, AddResidual{.branch = values, .output = output, .dropout = site, .coordinates = rows});
    return output;
  }
};

/// What layers are built from.
struct Blueprint {
  const ModelConfig& model;
  ParameterTable& table;
  RandomKey dropout_key;

  Dropout dropout(double rate, std::string_view site) const {
    return {static_cast<float>(rate), dropout_key.derive(site)};
  }
};

/// The initial weights of every matrix that says nothing else.
constexpr Distribution usual_weights{Distribution::Kind::normal, 0.02F};

}  // namespace megatrain
