#pragma once

#include "app/config/changes.hpp"
#include "app/run/run_status.hpp"
#include "app/run/trainer.hpp"

namespace megatrain {

/// Where a job takes up its run.
struct Resumption {
  fs::path from;  ///< empty for a new run
  RunState state;
  Changes changes;
  bool rewinds = false;
};

/// Needs no model. Gives `running` if there are steps to train, or else says why not. Throws an InputError if the
/// folder holds another run, or a finished one that would ignore the config.
Outcome look_at_run(const Job& job, RunStatus& status, Log& log);

/// Fills the trainer from the checkpoint, from model.from or from the seed, and resolves the run's length.
Resumption resume(Job& job, Trainer& trainer, Log& log);

/// Says where the job resumes, and what has changed.
void say_resumption(Log& log, const Job& job, const Resumption& resumption);

}  // namespace megatrain
