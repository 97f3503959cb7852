#pragma once

#include "app/config/config.hpp"
#include "io/checkpoint/run_state.hpp"

// Derived defaults, and the rules that join several keys.
namespace megatrain {

/// Resolves what needs neither the data nor the hardware. Adds a line to `errors` for each broken rule.
void resolve_config(Config& config, std::vector<std::string>& errors);

/// Throws an InputError, with the layouts that would work, unless this one fits the model and the ranks.
void require_layout(const Config& config, int ranks);

/// Throws an InputError if batch.micro_tokens is given and cannot hold the longest sample.
void require_micro_tokens(const Config& config, int64_t longest_sample);

/// A line for each corpus that is not there.
std::vector<std::string> missing_inputs(const Config& config);

/// Resolves run.steps and the schedule for a run that goes on from `state`.
void resolve_length(Config& config, int64_t train_documents, const RunState& state);

}  // namespace megatrain
