#pragma once

#include <future>

#include "app/output/progress.hpp"
#include "app/run/job.hpp"
#include "app/run/run_status.hpp"
#include "io/checkpoint/checkpoint_folder.hpp"
#include "io/checkpoint/save.hpp"

namespace megatrain {

/// Saves a job's checkpoints, one at a time, and prunes the older ones. Where it can it writes from a copy, on a
/// thread of its own, and then no other thread may call HDF5 until `finish`. All ranks make the same calls.
class Saver : Immovable {
 public:
  Saver(Job& job, const std::vector<StateTensor>& tensors, RunStatus& status, Log& log);

  /// Finishes the save before, and starts one: as the step's file, as best.h5, or as both.
  void start(const RunState& state, bool as_step, bool as_best);
  /// Waits for any save under way, and reports it or throws its failure.
  void finish();

  /// On this rank; not collective.
  bool is_busy() const;
  /// Seconds from now until one more save would be whole.
  double seconds_for_another() const { return (is_busy() ? 2 : 1) * longest_; }
  const Group& group() const { return group_; }
  /// For the job's summary.
  const std::string& description() const { return description_; }

 private:
  /// Gives why there can be no copy, if so.
  std::string make_copy(const std::vector<StateTensor>& tensors);

  Job& job_;
  RunStatus& status_;
  Log& log_;
  const CheckpointFolder folder_;
  const Group group_;
  std::optional<Snapshot> snapshot_;
  bool in_background_ = false;
  std::string description_;

  double longest_ = 0;  ///< a guess until `is_measured_`
  bool is_measured_ = false;
  int64_t step_ = 0;
  double pause_ = 0;
  std::future<double> seconds_;  ///< last, as destroying it waits for the thread
};

}  // namespace megatrain
