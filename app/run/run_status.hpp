#pragma once

#include <mutex>

#include "io/files.hpp"

namespace megatrain {

enum class Outcome : uint8_t {
  running,
  finished,
  stop_at,
  stop_file,
  signal,
  time_limit,
  wrong_input,
  failure,
  stalled
};

/// The line "OUTCOME STEP" that job scripts read, where STEP is the newest checkpoint's. It goes to the run folder's
/// `status` file, and to the one that MEGATRAIN_STATUS names. Any thread may use it.
class RunStatus : Immovable {
 public:
  /// A job that is refused before it reports `running` leaves the folder's file alone.
  void keep_in(const fs::path& folder);
  void set_saved_step(int64_t step);
  /// Writes nothing once an end has been reported. It is called when the disk is full too, so it cannot fail.
  void report(Outcome outcome) noexcept;

 private:
  std::mutex mutex_;
  fs::path folder_;
  int64_t saved_step_ = 0;
  bool has_run_ = false;
  bool has_ended_ = false;
};

}  // namespace megatrain
