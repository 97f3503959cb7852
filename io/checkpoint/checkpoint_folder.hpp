#pragma once

#include <vector>

#include "io/files.hpp"

namespace megatrain {

/// The names in a run's checkpoints/ folder. One rank at a time uses it.
class CheckpointFolder {
 public:
  explicit CheckpointFolder(const fs::path& run_folder) : folder_(run_folder / "checkpoints") {}

  const fs::path& path() const { return folder_; }
  fs::path of_step(int64_t step) const;
  fs::path best() const { return folder_ / "best.h5"; }

  std::vector<int64_t> steps_newest_first() const;
  /// What a run can continue from: the steps' files, newest first, and last of all best.h5.
  std::vector<fs::path> candidates() const;

  /// Removes all but the newest `keep` steps, and spares `spared` and every multiple of `keep_every`.
  void prune(int64_t keep, int64_t keep_every, int64_t spared) const;
  /// Removes what a killed job left half-written.
  void remove_partial_files() const;
  /// Renames a damaged file so that it is kept and not tried again. Gives its new name.
  static fs::path set_aside(const fs::path& damaged);

 private:
  fs::path folder_;
};

}  // namespace megatrain
