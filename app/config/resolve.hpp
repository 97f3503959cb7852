#pragma once

#include "app/config/config.hpp"
#include "io/checkpoint/run_state.hpp"

// Derived defaults, and the rules that join several keys.
namespace megatrain {

/// Resolves what needs neither the data nor the hardware. Adds a line to `errors` for each broken rule.
void resolve_config(Config& config, std::vector<std::string>& errors);

/// Throws an InputError, with the layouts that would work, unless this one fits the model and the ranks.
void require_layout(const Config& config, int ranks);

/// Resolves run.steps and the schedule for a run that goes on from `state`.
void resolve_length(Config& config, int64_t train_documents, const RunState& state);

}  // namespace megatrain
