#pragma once

#include "app/commands/scale.hpp"
#include "app/run/job_watch.hpp"
#include "app/run/step_split.hpp"

namespace megatrain {

/// One point of a scaling study. Its figures are rank 0's, and means of the timed steps.
struct Trial {
  int64_t ranks = 0, sequences = 0;
  std::string skipped{};  ///< why it has no figures
  std::string layout{};
  int64_t threads = 0, micro_tokens = 0, memory_bytes = 0;
  double tokens = 0, mfu = 0, predicted_seconds = 0;
  StepSplit time{};

  bool is_timed() const { return time.seconds > 0; }
  double speed() const { return tokens / time.seconds; }
  double predicted_speed() const { return tokens / predicted_seconds; }
};

/// Trains `config` from random weights on `ranks`, which all call this, and keeps nothing. It skips a job that does not
/// fit in memory, or whose step is predicted to pass `options.longest_step`.
Trial run_trial(const Group& ranks, Config config, const ScaleOptions& options, JobWatch& watch, Log& log);

}  // namespace megatrain
