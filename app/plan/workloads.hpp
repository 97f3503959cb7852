#pragma once

#include "app/run/run_data.hpp"
#include "parallel/planner/planner.hpp"

namespace megatrain {

/// A config whose data is open, as the planner sees it, but for its samples.
Workload describe_workload(const Config& config, const RunData& data, DType precision, bool training);

/// Those that stand for a whole run.
struct FirstSamples {
  int64_t count;
  double mean_tokens;
};
FirstSamples first_samples(const Sampler& train);

/// Throws an InputError if the machine cannot compute in the config's precision.
Planner make_planner(const Config& config, const RunData& data, const Machine& machine, int64_t ranks);

/// Such as "parallel.tensor=8 parallel.zero=2": the keys that are not at their default, or not as in `config`.
std::string as_overrides(const Layout& layout, const Config& config);

/// Every key that a layout has, without its table, with its value as TOML.
std::vector<std::pair<std::string, std::string>> layout_settings(const Layout& layout);

}  // namespace megatrain
