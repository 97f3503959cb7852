#include "app/run/job_watch.hpp"

#include <future>

#include "app/commands/commands.hpp"
#include "app/run/stop_signals.hpp"

namespace megatrain {
namespace {

constexpr double default_silence = 60;
constexpr double default_least_limit = 600;
constexpr double start_up_grace = 5;

/// The job may have stalled on the very disk or pipe that `last_words` writes to.
[[noreturn]] void end_job(int ranks, ExitStatus status, const std::function<void()>& last_words) {
  const std::future<void> said = std::async(std::launch::async, last_words);
  said.wait_for(std::chrono::seconds(10));
  if (ranks > 1) MPI_Abort(MPI_COMM_WORLD, static_cast<int>(status));
  std::_Exit(static_cast<int>(status));
}

}  // namespace

JobWatch::JobWatch(const Group& world, const Config& config, RunStatus& status, Log& log) {
  if (!mpi_allows_threads()) {
    log.say("Warning: this MPI lacks MPI_THREAD_MULTIPLE, so there is no watchdog.");
    return;
  }
  const auto end = [&status, ranks = world.size(), log_file = config.run.dir / "log.txt"](
                       Outcome outcome, ExitStatus exit_status, const std::string& message) {
    end_job(ranks, exit_status, [&] {
      Log own(true);
      own.say("{}", message);
      status.report(outcome);
      if (fs::exists(log_file)) own.keep_in(log_file);
    });
  };
  const auto on_signal = [end](Task task, double seconds) {
    if (task == Task::start_up && seconds > start_up_grace)
      end(Outcome::signal, ExitStatus::stopped_early, "Stopped by a signal during start-up. No step was trained.");
  };
  const double given = config.run.stall_limit;
  watchdog_.emplace(
      world,
      Watchdog::Settings{
          .silence = given > 0 ? given : default_silence,
          .least_limit = given > 0 ? given : default_least_limit,
          .flag = [] { return noted_stop_signal() != 0; },
          .on_flag = on_signal,
          .on_stall = [end](const std::string& message) { end(Outcome::stalled, ExitStatus::failure, message); }});
}

}  // namespace megatrain
