#include "app/run/step_profile.hpp"

namespace megatrain {

StepProfile::StepProfile(const Job& job) : backend_(job.devices.backend()), wanted_(job.config.run.profile) {
  if (wanted_ && backend_.device() == Device::cuda) {
    throw InputError("{}: run.profile times a CPU's kernels. On a GPU, run megatrain under `nsys profile`.",
                     job.config.where("run.profile"));
  }
}

void StepProfile::say(Log& log) const {
  if (!wanted_) return;
  if (steps_ < 2) return log.say("There is no profile, as it leaves out the first step.");
  std::vector<std::pair<std::string_view, Profile::Entry>> entries(profile_.entries().begin(),
                                                                   profile_.entries().end());
  std::ranges::sort(entries, std::greater(), [](const auto& entry) { return entry.second.seconds; });
  double total = 0;
  for (const auto& [label, entry] : entries) total += entry.seconds;
  log.say("{:<28}{:>10}{:>8}{:>9}", "profile of rank 0", "ms a step", "share", "GFLOP/s");
  for (const auto& [label, entry] : entries) {
    log.say("  {:<26}{:10.1f}{:7.1f}%{}", label, 1e3 * entry.seconds / static_cast<double>(steps_ - 1),
            100 * entry.seconds / total,
            entry.flops > 0 ? fmt::format("{:9.0f}", 1e-9 * entry.flops / entry.seconds) : "");
  }
}

}  // namespace megatrain
