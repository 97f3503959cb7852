#include "app/run/stop_rule.hpp"

#include "app/run/stop_signals.hpp"

namespace megatrain {

StopRule::StopRule(const Group& world, const Config& config, Stopwatch age)
    : world_(world), config_(config), age_(age) {
  if (config.run.time_limit > 0) allowed_ = config.run.time_limit;
  // LSF exports no end time. A time before the job began is a stale one, from an allocation that was extended.
  const char* end = std::getenv("SLURM_JOB_END_TIME");
  const std::chrono::duration<double> now = std::chrono::system_clock::now().time_since_epoch();
  const double scheduled = (end == nullptr ? 0 : std::strtod(end, nullptr)) - now.count() + age.seconds();
  if (scheduled > 0 && scheduled < allowed_) {
    allowed_ = scheduled;
    limit_name_ = "the scheduler's time limit";
  }
}

bool StopRule::is_late(double needed) const {
  // The job's clock began before this program's, and its ranks take a while to end.
  const double slack = std::min(allowed_ / 10, 30.0);
  return age_.seconds() + 1.5 * needed + slack > allowed_;
}

bool StopRule::has_time_for(double needed) const {
  bool late = is_late(needed);
  world_.broadcast(late);
  return !late;
}

void StopRule::vote(Votes& votes, double needed) {
  votes.signal = noted_stop_signal() != 0 ? 1 : 0;
  if (!world_.is_root()) return;
  votes.time_limit = is_late(needed) ? 1 : 0;
  if (since_look_.seconds() < 0.25) return;  // a shared file system is slow to ask
  since_look_.restart();
  std::error_code unreachable;
  votes.stop_file = fs::exists(stop_file(config_), unreachable) ? 1 : 0;
}

Outcome StopRule::decide(const Votes& votes, int64_t step) const {
  if (step >= config_.run.steps) return Outcome::finished;
  if (step == config_.run.stop_at) return Outcome::stop_at;
  if (votes.stop_file > 0) return Outcome::stop_file;
  if (votes.signal > 0) return Outcome::signal;
  return votes.time_limit > 0 ? Outcome::time_limit : Outcome::running;
}

std::string StopRule::describe(Outcome outcome) const {
  switch (outcome) {
    case Outcome::stop_at: return "Stopped by run.stop_at";
    case Outcome::stop_file: return "Stopped by the STOP file";
    case Outcome::time_limit: return fmt::format("Stopped ahead of {}", limit_name_);
    case Outcome::signal:
      return fmt::format("Stopped by {}",
                         signal_name(static_cast<int>(world_.all_reduce(noted_stop_signal(), Reduce::max))));
    default: return "Finished";
  }
}

}  // namespace megatrain
