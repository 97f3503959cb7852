#pragma once

#include "app/config/config.hpp"
#include "app/output/progress.hpp"
#include "app/run/run_status.hpp"
#include "app/run/votes.hpp"

namespace megatrain {

/// The file whose presence in a run folder stops the run.
inline fs::path stop_file(const Config& config) { return config.run.dir / "STOP"; }

/// When a job must stop: signals at any rank, and rank 0's clock and view of the run folder.
class StopRule {
 public:
  /// `age` was started with the job.
  StopRule(const Group& world, const Config& config, Stopwatch age);

  /// Casts this rank's votes. `needed` is the seconds that it would take to go on for one more step and then stop.
  void vote(Votes& votes, double needed);
  /// Collective. Whether the time limit leaves room for that, between steps.
  bool has_time_for(double needed) const;
  /// What the summed votes after `step` mean; `running` if the job goes on.
  Outcome decide(const Votes& votes, int64_t step) const;
  /// Collective. Such as "Stopped by SIGTERM".
  std::string describe(Outcome outcome) const;

 private:
  bool is_late(double needed) const;

  const Group& world_;
  const Config& config_;
  Stopwatch age_, since_look_;
  double allowed_ = std::numeric_limits<double>::infinity();  ///< the greatest age
  const char* limit_name_ = "run.time_limit";
};

}  // namespace megatrain
