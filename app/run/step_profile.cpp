#include "app/run/step_profile.hpp"

namespace megatrain {

StepProfile::StepProfile(const Job& job)
    : backend_(job.devices.backend()),
      wanted_(job.config.run.profile),
      profile_([&devices = job.devices] { return devices.make_clock(); }) {}

void StepProfile::say(Log& log) const {
  if (!wanted_) return;
  if (steps_ < 2) return log.say("There is no profile, as it leaves out the first step.");
  backend_.synchronize();
  std::vector<std::tuple<double, std::string_view, double>> rows;
  double total = 0;
  for (const auto& [label, entry] : profile_.entries())
    total += std::get<0>(rows.emplace_back(entry.clock->seconds(), label, entry.flops));
  std::ranges::sort(rows, std::greater());
  log.say("{:<28}{:>10}{:>8}{:>9}", "profile of rank 0", "ms a step", "share", "GFLOP/s");
  for (const auto& [seconds, label, flops] : rows) {
    log.say("  {:<26}{:10.1f}{:7.1f}%{}", label, 1e3 * seconds / static_cast<double>(steps_ - 1), 100 * seconds / total,
            flops > 0 ? fmt::format("{:9.0f}", 1e-9 * flops / seconds) : "");
  }
}

}  // namespace megatrain
