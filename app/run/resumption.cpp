#include "app/run/resumption.hpp"

#include <fmt/ranges.h>

#include "app/config/resolve.hpp"
#include "app/config/starting_model.hpp"
#include "app/output/progress.hpp"
#include "app/run/rewind.hpp"
#include "app/run/saved_model.hpp"
#include "app/run/stop_rule.hpp"
#include "io/checkpoint/checkpoint.hpp"

namespace megatrain {
namespace {

/// `read` gets the config as it resolves for the checkpoint, and throws DamagedCheckpoint to have an older one.
Resumption find_resumption(const Job& job, Log& log, FunctionRef<void(const Resumption&, const Config&)> read) {
  Resumption found;
  use_checkpoint_to_resume(job.grid.world, job.config, OnDamage::set_aside, log,
                           [&](const fs::path& path, const RunState& saved) {
                             Config config = job.config;
                             resolve_length(config, job.data.train().size(), saved);
                             Resumption candidate{path, saved, Changes(config, job.data.fingerprint(), saved),
                                                  asks_for_rewind(config, saved.config)};
                             require_same_start(job.grid.world, config, saved, path);
                             candidate.changes.require_same_run(config, path);
                             read(candidate, config);
                             found = std::move(candidate);
                           });
  return found;
}

void require_no_ignored_changes(const Config& config, const Resumption& finished) {
  std::vector<std::string> ignored = finished.changes.data;
  std::ranges::copy(finished.changes.results, std::back_inserter(ignored));
  if (finished.rewinds) ignored.push_back(fmt::format("run.rewind_to is now {}", config.run.rewind_to));
  if (ignored.empty()) return;
  throw InputError(
      "{} is already at step {}, so these changes would be ignored:\n  {}\nTo train on, raise run.steps. "
      "For a new run, choose another run.dir.",
      config.run.dir.string(), finished.state.step, fmt::join(ignored, "\n  "));
}

void initialize(Job& job, Trainer& trainer, Log& log) {
  const Config& config = job.config;
  trainer.initialize();
  if (!config.start) return;
  if (!config.start_error.empty())
    throw InputError("{}: model.from: {}", config.where("model.from"), config.start_error);
  const SavedModel& start = *config.start;
  log.say("Starting from the weights in {}.", start.path().string());
  for (const std::string& note : start.notes()) log.say("{}", note);
  if (!start.has_head()) log.say("Warning: it has no masked-LM head, so training starts with a fresh one.");
  start.load(job.devices.backend(), job.replica.parameters().shards(), log);
}

}  // namespace

Outcome look_at_run(const Job& job, RunStatus& status, Log& log) {
  const Group& world = job.grid.world;
  Outcome outcome = Outcome::running;
  const Resumption found = find_resumption(job, log, [&](const Resumption& candidate, const Config& config) {
    const int64_t step = candidate.state.step;
    if (step < config.run.steps && (config.run.stop_at == 0 || step < config.run.stop_at)) return;
    verify_checkpoint(world, candidate.from);
    outcome = step >= config.run.steps ? Outcome::finished : Outcome::stop_at;
  });
  const int64_t step = found.state.step;
  status.set_resumed_step(step);

  std::error_code unreachable;
  bool has_stop_file = world.is_root() && fs::exists(stop_file(job.config), unreachable);
  world.broadcast(has_stop_file);
  if (outcome == Outcome::finished) {
    require_no_ignored_changes(job.config, found);
    log.say("The run has already finished, at step {}. The model is in {}.", step, found.from.string());
  } else if (outcome == Outcome::stop_at) {
    log.say("The run is at step {}, and run.stop_at = {}. Raise or remove that to go on.", step,
            job.config.run.stop_at);
  } else if (has_stop_file) {
    log.say("The run stays at step {}, because {} exists. Remove it to go on.", step, stop_file(job.config).string());
    outcome = Outcome::stop_file;
  }
  return outcome;
}

Resumption resume(Job& job, Trainer& trainer, Log& log) {
  Resumption found = find_resumption(job, log, [&](const Resumption& candidate, const Config&) {
    load_tensors(job.grid.world, candidate.from, job.devices.backend(), trainer.tensors());
  });
  if (found.from.empty()) initialize(job, trainer, log);
  resolve_length(job.config, job.data.train().size(), found.state);
  RunState state = found.state;
  state.ranks = job.grid.world.size();
  trainer.start(state);
  return found;
}

void say_resumption(Log& log, const Job& job, const Resumption& resumption) {
  const auto& [from, state, changes, rewinds] = resumption;
  if (from.empty()) return;
  const Config::Run& run = job.config.run;
  log.say("Resuming after step {}, from {}.", state.step, from.string());
  if (rewinds && run.skip_steps > 0)
    log.say("Skipping the data of {}, up to sample {}.", counted(run.skip_steps, "step"),
            fmt::group_digits(state.samples));
  if (!rewinds && run.rewind_to > 0) log.say("An earlier job made the rewind to step {}.", run.rewind_to);
  if (state.ranks != job.grid.world.size())
    log.say("Changed: the number of ranks was {} and is now {}.", state.ranks, job.grid.world.size());
  for (const auto* lines : {&changes.data, &changes.results, &changes.rest}) {
    for (const std::string& line : *lines) log.say("Changed: {}.", line);
  }
}

}  // namespace megatrain
