#pragma once

#include "app/config/rules.hpp"

// Keys whose values cannot take effect, given the others. A default is always allowed, as a resolved config has every
// key.
namespace megatrain {

struct IdleKey {
  std::string_view name;
  std::string reason;  ///< completes "as ..."
};

class IdleKeys : public std::vector<IdleKey> {
 public:
  void add_if(bool idle, std::initializer_list<std::string_view> names, std::string_view reason) {
    for (const std::string_view name : names) {
      if (idle) push_back({name, std::string(reason)});
    }
  }
};

/// Those that no job of the run could use, since its model and its optimizer's kind never change.
IdleKeys keys_idle_in_run(const Config& config);
/// Those, and the ones that another schedule, precision or layout would use. The config is fully resolved.
IdleKeys keys_idle_in_job(const Config& config);

/// Refuses the first kind. With `only_overrides` it leaves the file's alone.
void refuse_idle_keys(const Config& config, bool only_overrides, Rules& rules);
/// A line for the log for each of `idle` that was given another value than its default.
std::vector<std::string> note_idle_keys(const Config& config, const IdleKeys& idle);

}  // namespace megatrain
