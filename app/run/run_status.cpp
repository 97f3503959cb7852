#include "app/run/run_status.hpp"

#include <fmt/format.h>

#include <array>
#include <fstream>

namespace megatrain {
namespace {

constexpr std::array outcome_names{"running",    "finished",    "stop_at", "stop_file", "signal",
                                   "time_limit", "wrong_input", "failure", "stalled"};

void write_line(const fs::path& path, const std::string& line) {
  std::string present;
  if (std::getline(std::ifstream(path), present) && present == line) return;
  try {
    replace_file(path, line + "\n");
  } catch (const std::exception&) {  // a full disk still has room in the block that the file has
    std::fstream(path, std::ios::in | std::ios::out) << fmt::format("{:<{}}\n", line, present.size());
  }
}

}  // namespace

void RunStatus::keep_in(const fs::path& folder) {
  const std::scoped_lock lock(mutex_);
  folder_ = folder;
}

void RunStatus::set_resumed_step(int64_t step) {
  const std::scoped_lock lock(mutex_);
  resumed_step_ = saved_step_ = step;
}

void RunStatus::set_saved_step(int64_t step) {
  const std::scoped_lock lock(mutex_);
  saved_step_ = step;
}

void RunStatus::report(Outcome outcome) noexcept try {
  const std::scoped_lock lock(mutex_);
  if (has_ended_) return;
  (outcome == Outcome::running ? has_run_ : has_ended_) = true;
  const std::string line = fmt::format("{} {}", outcome_names.at(static_cast<size_t>(outcome)), saved_step_);
  if (!folder_.empty() && (has_run_ || outcome != Outcome::wrong_input)) write_line(folder_ / "status", line);
  if (const char* copy = std::getenv("MEGATRAIN_STATUS"); copy != nullptr && *copy != '\0')
    write_line(copy, fmt::format("{} {}", line, resumed_step_));
} catch (const std::exception&) {  // the exit status still tells
}

}  // namespace megatrain
