#include "app/run/rewind.hpp"

#include <fmt/ranges.h>
#include <toml++/toml.h>

#include <fstream>
#include <sstream>

#include "io/checkpoint/checkpoint.hpp"
#include "io/hdf5.hpp"

namespace megatrain {
namespace {

/// -1 if there is no sound best.h5.
int64_t step_of_best(const CheckpointFolder& folder) {
  try {
    return hdf5::read_attribute<int64_t>(hdf5::open_file(folder.best()), "step");
  } catch (const hdf5::Error&) {
    return -1;
  }
}

fs::path find_target(const Config& config) {
  const CheckpointFolder folder(config.run.dir);
  const int64_t step = config.run.rewind_to;
  if (fs::exists(folder.of_step(step))) return folder.of_step(step);
  const int64_t best = step_of_best(folder);
  if (best == step) return folder.best();

  std::vector<int64_t> steps = folder.steps_newest_first();
  if (best > 0 && std::ranges::count(steps, best) == 0) steps.push_back(best);
  std::ranges::stable_sort(steps, {}, [&](int64_t other) { return std::abs(other - step); });
  steps.resize(std::min<size_t>(steps.size(), 8));
  std::ranges::sort(steps);
  throw InputError("{}: run.rewind_to = {}, but {} has no checkpoint of that step. {}", config.where("run.rewind_to"),
                   step, folder.path().string(),
                   steps.empty() ? "For a new run, remove run.rewind_to and run.skip_steps."
                                 : fmt::format("The nearest are {}.", fmt::join(steps, ", ")));
}

}  // namespace

bool asks_for_rewind(const Config& config, const std::string& resolved_config) {
  if (config.run.rewind_to == 0) return false;
  try {
    const toml::table past = toml::parse(resolved_config);
    return past["run"]["rewind_to"].value_or<int64_t>(0) != config.run.rewind_to ||
           past["run"]["skip_steps"].value_or<int64_t>(0) != config.run.skip_steps;
  } catch (const toml::parse_error&) {
    return true;
  }
}

bool use_checkpoint_to_resume(const Group& world, const Config& config, OnDamage on_damage, Log& log,
                              FunctionRef<void(const fs::path&, const RunState&)> use) {
  bool used = false;
  use_newest_checkpoint(world, CheckpointFolder(config.run.dir), on_damage, log,
                        [&](const fs::path& path, const RunState& saved) {
                          if (asks_for_rewind(config, saved.config)) return;
                          use(path, saved);
                          used = true;
                        });
  if (used || config.run.rewind_to == 0) return used;

  std::string path;
  world.on_root([&] { path = find_target(config).string(); });
  world.broadcast(path);
  RunState state = read_run_state(world, path);
  state.skip(config.run.skip_steps, config.batch.sequences);
  use(path, state);
  return true;
}

void set_later_files_aside(const Config& config, Log& log) {
  const fs::path& run = config.run.dir;
  const int64_t target = config.run.rewind_to;
  const CheckpointFolder folder(run);
  std::vector<int64_t> later = folder.steps_newest_first();
  std::erase_if(later, [&](int64_t step) { return step <= target; });
  const std::string last_config = (std::ostringstream() << std::ifstream(run / "config.toml").rdbuf()).str();
  if (later.empty() && !asks_for_rewind(config, last_config)) return;

  fs::path aside = run / "rewound-1";
  for (int number = 2; fs::exists(aside); ++number) aside = run / fmt::format("rewound-{}", number);
  const CheckpointFolder kept(aside);
  fs::create_directories(kept.path());
  for (const char* name : {"metrics.jsonl", "config.toml"}) {
    if (fs::exists(run / name)) fs::copy_file(run / name, aside / name);
  }
  if (!fs::exists(folder.of_step(target))) replace_with_twin(folder.of_step(target), folder.best());
  if (step_of_best(folder) > target) fs::rename(folder.best(), kept.best());
  // The newest goes last, so that a job that dies here leaves the rewind still to be made.
  std::ranges::reverse(later);
  for (const int64_t step : later) fs::rename(folder.of_step(step), kept.of_step(step));
  log.say("Rewinding to step {}. The later checkpoints and metrics are kept in {}.", target, aside.string());
}

}  // namespace megatrain
