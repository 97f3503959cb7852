#pragma once

#include "app/run/job.hpp"
#include "app/run/job_watch.hpp"
#include "app/run/stop_rule.hpp"

namespace megatrain {

/// Resumes a run that has steps left, and trains, validates and saves until it ends or must stop. Gives the reason.
Outcome run_training_loop(Job& job, StopRule& stop_rule, JobWatch& watch, RunStatus& status, Log& log);

}  // namespace megatrain
