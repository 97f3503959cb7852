#include "app/output/progress.hpp"

#include <cmath>

namespace megatrain {

std::string counted(int64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", fmt::group_digits(count), noun, count == 1 ? "" : "s");
}

std::string format_duration(double seconds) {
  const int64_t whole = std::llround(seconds);
  if (seconds < 10) return fmt::format("{:.1f}s", seconds);
  if (whole < 60) return fmt::format("{}s", whole);
  if (whole < 3600) return fmt::format("{}m{:02}s", whole / 60, whole % 60);
  return fmt::format("{}h{:02}m", whole / 3600, whole / 60 % 60);
}

void ProgressBar::show(double done, double done_here, std::string_view text, bool must_log, std::string_view details) {
  if (!must_log && !is_due()) return;
  const double left = since_start_.seconds() * (1 - done) / std::max(done_here, 1e-9);
  std::string line = fmt::format("{}  {} left", text, format_duration(left));
  const size_t least = line.size();
  if (!details.empty()) line += fmt::format("  {}", details);
  const int columns = log_.terminal_width();
  if (must_log || line_is_due()) {
    columns > 0 ? log_.record(line) : log_.say("{}", line);
    since_line_.restart();
  }
  constexpr int least_width = 10;
  while (line.size() > least && std::ssize(line) + least_width + 5 > columns) line.erase(line.rfind("  "));
  const int width = std::clamp(columns - static_cast<int>(line.size()) - 5, 0, 30);
  log_.show_status(fmt::format("[{:<{}}] {}", std::string(std::lround(done * width), '='), width, line));
  since_drawn_.restart();
}

}  // namespace megatrain
