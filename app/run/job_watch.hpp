#pragma once

#include "app/config/config.hpp"
#include "app/output/log.hpp"
#include "app/run/run_status.hpp"
#include "parallel/watchdog/watchdog.hpp"

namespace megatrain {

/// A training job's watchdog, if MPI allows one. It ends the job if it stalls, or if a stop signal finds it in a long
/// start-up, which has nothing to save.
class JobWatch : Immovable {
 public:
  JobWatch(const Group& world, const Config& config, RunStatus& status, Log& log);

  void begin(Task task, int64_t step) {
    if (watchdog_) watchdog_->begin(task, step);
  }
  void include(const Group& saver) {
    if (watchdog_) watchdog_->include(saver.activity());
  }

 private:
  std::optional<Watchdog> watchdog_;
};

}  // namespace megatrain
