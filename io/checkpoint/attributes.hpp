#pragma once

#include <nlohmann/json.hpp>

#include "io/checkpoint/checkpoint.hpp"
#include "io/hdf5.hpp"

// How a RunState is stored on a checkpoint's root group.
namespace megatrain {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(BatchSize, first_step, first_sample, sequences)

constexpr hdf5::Format checkpoint_format{"megatrain checkpoint", checkpoint_version};

/// Calls `visit(attribute name, field)` for the state's numbers and texts.
template <class State, class Visit>
void for_each_field(State& state, const Visit& visit) {
  visit("step", state.step);
  visit("samples", state.samples);
  visit("updates", state.updates);
  visit("parameters", state.parameters);
  visit("ranks", state.ranks);
  visit("valid_loss", state.valid_loss);
  visit("loss_scale", state.loss_scale.scale);
  visit("loss_scale_clean_steps", state.loss_scale.clean_steps);
  visit("loss_scale_overflows", state.loss_scale.overflows);
  visit("config", state.config);
  visit("tokenizer", state.tokenizer);
  visit("data_fingerprint", state.data_fingerprint);
}

}  // namespace megatrain
