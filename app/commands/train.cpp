#include "app/commands/commands.hpp"
#include "app/run/resumption.hpp"
#include "app/run/run_folder.hpp"
#include "app/run/training_loop.hpp"

namespace megatrain {
namespace {

/// Thrown by all ranks, out of a Job that need not be built.
struct NothingToTrain {
  Outcome outcome;
};

/// The first word is taken for a config unless it is a command, so a misspelt one comes here.
void require_no_command(const std::string& word) {
  std::error_code unreachable;
  if (word.find_first_of("./") != std::string::npos || fs::exists(word, unreachable)) return;
  throw InputError("{}: is neither a config file nor a command. To train: megatrain CONFIG. See megatrain --help.",
                   word);
}

Outcome run_job(const Group& world, Config config, const Stopwatch& age, RunStatus& status, Log& log) {
  JobWatch watch(world, config, status, log);
  try {
    Job job(world, std::move(config), true, log, [&](const Job& planned) {
      if (const Outcome outcome = look_at_run(planned, status, log); outcome != Outcome::running)
        throw NothingToTrain{outcome};  // NOLINT(hicpp-exception-baseclass): it is no error
    });
    StopRule stop_rule(world, job.config, age);
    return run_training_loop(job, stop_rule, watch, status, log);
  } catch (const NothingToTrain& nothing) {
    return nothing.outcome;
  }
}

}  // namespace

ExitStatus train(const Group& world, const ConfigSource& source, Log& log) {
  const Stopwatch age;
  RunStatus status;
  std::optional<RunFolderClaim> claim;
  try {
    world.on_root([&] { require_no_command(source.file); });
    Config config = load_config(world, source);
    status.set_resumed_step(claim.emplace(world, config.run.dir).newest_step());
    status.keep_in(config.run.dir);
    const Outcome outcome = run_job(world, std::move(config), age, status, log);
    world.on_root([&] { status.report(outcome); });
    return outcome == Outcome::finished ? ExitStatus::finished : ExitStatus::stopped_early;
  } catch (const InputError&) {
    if (world.is_root()) status.report(Outcome::wrong_input);
    throw;
  } catch (const SharedFailure&) {
    if (world.is_root()) status.report(Outcome::failure);
    throw;
  } catch (const std::exception&) {
    status.report(Outcome::failure);
    throw;
  }
}

}  // namespace megatrain
