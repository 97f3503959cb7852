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
/// `status` file, and, followed by the step that the job began from, to the one that MEGATRAIN_STATUS names. Any thread
/// may use it.
class RunStatus : Immovable {
 public:
  /// A job that is refused before it reports `running` leaves the folder's file alone.
  void keep_in(const fs::path& folder);
  /// The step that the job goes on from, which is also the newest saved so far.
  void set_resumed_step(int64_t step);
  void set_saved_step(int64_t step);
  /// Writes nothing once an end has been reported. It is called when the disk is full too, so it cannot fail.
  void report(Outcome outcome) noexcept;

 private:
  std::mutex mutex_;
  fs::path folder_;
  int64_t resumed_step_ = 0, saved_step_ = 0;
  bool has_run_ = false;
  bool has_ended_ = false;
};

}  // namespace megatrain
