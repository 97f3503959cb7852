#pragma once

#include <chrono>

#include "app/output/log.hpp"

namespace megatrain {

class Stopwatch {
 public:
  double seconds() const { return std::chrono::duration<double>(Clock::now() - start_).count(); }
  void restart() { start_ = Clock::now(); }

 private:
  using Clock = std::chrono::steady_clock;
  Clock::time_point start_ = Clock::now();
};

/// Such as "1 rank" or "1,024 ranks".
std::string counted(int64_t count, std::string_view noun);
/// Such as "45s", "12m05s" or "3h20m".
std::string format_duration(double seconds);

/// Shows how far a task is: as a bar on a terminal, and elsewhere as a plain line every ten seconds.
class ProgressBar {
 public:
  explicit ProgressBar(Log& log) : log_(log) {}

  /// `done` is the share of the whole, and `done_here` the part of that which this job did. `details` end the
  /// line, with as many as a terminal has room for; two spaces part them.
  void show(double done, double done_here, std::string_view text, bool must_log = false, std::string_view details = {});
  /// Whether `show` would write anything, so that a caller need not make its text for nothing.
  bool is_due() const { return line_is_due() || (log_.terminal_width() > 0 && since_drawn_.seconds() > 0.1); }

 private:
  bool line_is_due() const { return since_line_.seconds() > 10; }

  Log& log_;
  Stopwatch since_start_, since_line_, since_drawn_;
};

}  // namespace megatrain
