#include "app/run/run_folder.hpp"

#include <fstream>

#include "io/checkpoint/checkpoint.hpp"

namespace megatrain {
namespace {

bool try_checkpoint(const Group& world, const fs::path& path, OnDamage on_damage, Log& log,
                    FunctionRef<void(const fs::path&, const RunState&)> use) {
  try {
    use(path, read_run_state(world, path));
    return true;
  } catch (const DamagedCheckpoint& damage) {
    world.on_root([&] {
      const fs::path best = CheckpointFolder(path.parent_path().parent_path()).best();
      std::error_code absent;
      if (on_damage == OnDamage::set_aside && path != best && fs::equivalent(path, best, absent))
        fs::remove(best);  // another name for the same file
      const std::string fate = on_damage == OnDamage::skip
                                   ? "passed over"
                                   : "set aside as " + CheckpointFolder::set_aside(path).filename().string();
      log.say("Warning: {} It is {}.", damage.what(), fate);
    });
    return false;
  }
}

}  // namespace

RunFolderClaim::RunFolderClaim(const Group& world, const fs::path& folder) {
  world.on_root([&] {
    std::error_code unreachable;
    const bool is_new = !fs::exists(folder, unreachable);
    require_writable_folder(folder, "the run folder (run.dir)");
    if (const auto holder = lock_.emplace(folder).other_holder()) {
      throw InputError("{}: another job is training in this folder ({}). Stop it, or choose another run.dir.",
                       folder.string(), *holder);
    }
    if (is_new) created_ = folder;
    const CheckpointFolder checkpoints(folder);
    if (fs::exists(checkpoints.path())) require_writable_folder(checkpoints.path(), "the run's checkpoint folder");
    if (const auto steps = checkpoints.steps_newest_first(); !steps.empty()) newest_step_ = steps.front();
    std::string first_line;
    if (std::getline(std::ifstream(folder / "config.toml"), first_line) &&
        !first_line.starts_with(resolved_config_mark)) {
      throw InputError(
          "{}: megatrain did not write this file, and would overwrite it with the resolved config. Rename it, "
          "or choose another run.dir.",
          (folder / "config.toml").string());
    }
  });
  world.broadcast(newest_step_);
}

RunFolderClaim::~RunFolderClaim() {
  lock_.reset();
  std::error_code not_empty;
  if (!created_.empty()) fs::remove(created_, not_empty);
}

bool use_newest_checkpoint(const Group& world, const CheckpointFolder& folder, OnDamage on_damage, Log& log,
                           FunctionRef<void(const fs::path&, const RunState&)> use) {
  std::vector<fs::path> candidates;
  world.on_root([&] { candidates = folder.candidates(); });
  for (size_t i = 0;; ++i) {
    std::string path = i < candidates.size() ? candidates[i].string() : "";
    world.broadcast(path);
    if (path.empty()) return false;
    if (try_checkpoint(world, path, on_damage, log, use)) return true;
  }
}

double best_loss_so_far(const Group& world, const CheckpointFolder& folder, const std::string& data_fingerprint,
                        Log& log) {
  bool exists = world.is_root() && fs::exists(folder.best());
  world.broadcast(exists);
  double best = std::numeric_limits<double>::infinity();
  if (!exists) return best;
  try_checkpoint(world, folder.best(), OnDamage::set_aside, log, [&](const fs::path&, const RunState& state) {
    if (state.data_fingerprint == data_fingerprint) best = state.valid_loss;
  });
  return best;
}

}  // namespace megatrain
