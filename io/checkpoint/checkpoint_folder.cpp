#include "io/checkpoint/checkpoint_folder.hpp"

#include <fmt/format.h>

#include <charconv>
#include <functional>

namespace megatrain {

fs::path CheckpointFolder::of_step(int64_t step) const { return folder_ / fmt::format("step-{:06}.h5", step); }

std::vector<int64_t> CheckpointFolder::steps_newest_first() const {
  std::vector<int64_t> steps;
  if (!fs::is_directory(folder_)) return steps;
  for (const auto& entry : fs::directory_iterator(folder_)) {
    const std::string name = entry.path().filename().string();
    int64_t step = 0;
    if (name.starts_with("step-")) std::from_chars(name.data() + 5, name.data() + name.size(), step);
    if (entry.path() == of_step(step)) steps.push_back(step);
  }
  std::ranges::sort(steps, std::greater{});
  return steps;
}

std::vector<fs::path> CheckpointFolder::candidates() const {
  std::vector<fs::path> paths;
  for (const int64_t step : steps_newest_first()) paths.push_back(of_step(step));
  if (fs::exists(best())) paths.push_back(best());
  return paths;
}

void CheckpointFolder::prune(int64_t keep, int64_t keep_every, int64_t spared) const {
  const std::vector<int64_t> steps = steps_newest_first();
  for (int64_t i = keep; i < std::ssize(steps); ++i) {
    if (steps[i] != spared && (keep_every == 0 || steps[i] % keep_every != 0)) fs::remove(of_step(steps[i]));
  }
}

void CheckpointFolder::remove_partial_files() const {
  for (const auto& entry : fs::directory_iterator(folder_)) {
    // Open MPI keeps files of its own beside an open one, such as NAME.partial.data.0.
    const fs::path& path = entry.path();
    if (path.extension() == PendingFile::suffix || path.stem().stem().extension() == PendingFile::suffix)
      fs::remove(path);
  }
}

fs::path CheckpointFolder::set_aside(const fs::path& damaged) {
  fs::path name = damaged.string() + ".damaged";
  for (int number = 2; fs::exists(name); ++number) name = fmt::format("{}.damaged-{}", damaged.string(), number);
  fs::rename(damaged, name);
  return name;
}

}  // namespace megatrain
