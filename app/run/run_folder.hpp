#pragma once

#include "app/config/config.hpp"
#include "app/output/log.hpp"
#include "io/checkpoint/checkpoint_folder.hpp"
#include "io/checkpoint/run_state.hpp"
#include "io/folder_lock.hpp"

namespace megatrain {

/// Creates and locks the run folder. Throws an InputError on all ranks if training could not write it, would overwrite
/// a config of the user's, or is already under way there. A folder that it made goes again at the end if it is empty.
class RunFolderClaim : Immovable {
 public:
  RunFolderClaim(const Group& world, const fs::path& folder);
  ~RunFolderClaim();

  /// Of the checkpoints that were there, or 0.
  int64_t newest_step() const { return newest_step_; }

 private:
  int64_t newest_step_ = 0;
  fs::path created_;
  std::optional<FolderLock> lock_;
};

enum class OnDamage : uint8_t { set_aside, skip };

/// Calls `use` on the run's checkpoints, newest first, until it does not throw DamagedCheckpoint. Gives whether one
/// was sound. Each damaged one is named in the log.
bool use_newest_checkpoint(const Group& world, const CheckpointFolder& folder, OnDamage on_damage, Log& log,
                           FunctionRef<void(const fs::path&, const RunState&)> use);

/// The validation loss in best.h5, or infinity if there is none that was measured on this data.
double best_loss_so_far(const Group& world, const CheckpointFolder& folder, const std::string& data_fingerprint,
                        Log& log);

}  // namespace megatrain
