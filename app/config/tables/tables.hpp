#pragma once

#include "app/config/keys.hpp"
#include "app/config/rules.hpp"
#include "core/model/limits.hpp"

// Each file here has the keys of a few tables, and resolves what needs neither the data nor the hardware.
namespace megatrain {

std::vector<Key> run_keys(Config& c);
/// [checkpoint] and [eval].
std::vector<Key> upkeep_keys(Config& c);
/// run.dir, or its default.
fs::path run_folder_of(const Config& config);
void resolve_run(Config& config, Rules& rules);

std::vector<Key> model_keys(Config& c);
void resolve_model(Config& config, Rules& rules);

/// [objective], [data] and [batch].
std::vector<Key> data_keys(Config& c);
void resolve_data(Config& config, Rules& rules);

/// [optimizer] and [schedule].
std::vector<Key> optimizer_keys(Config& c);
void resolve_optimizer(Config& config, Rules& rules);

std::vector<Key> parallel_keys(Config& c);
void resolve_parallel(Config& config, Rules& rules);

}  // namespace megatrain
