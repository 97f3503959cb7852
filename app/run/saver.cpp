#include "app/run/saver.hpp"

#include "app/output/summary.hpp"
#include "parallel/host_memory.hpp"

namespace megatrain {
namespace {

constexpr double slow_disk = 1e8;  ///< bytes a second from one node

}  // namespace

Saver::Saver(Job& job, const std::vector<StateTensor>& tensors, RunStatus& status, Log& log)
    : job_(job), status_(status), log_(log), folder_(job.config.run.dir), group_(job.grid.world.for_background()) {
  const Group& world = job.grid.world;
  const int64_t bytes = Snapshot::bytes_of_copy(tensors);
  longest_ = static_cast<double>(world.all_reduce(job.grid.node.all_reduce(bytes), Reduce::max)) / slow_disk;
  const std::string obstacle = world.first_nonempty(make_copy(tensors));
  in_background_ = obstacle.empty();
  if (!in_background_) snapshot_.emplace(job.devices.backend(), tensors, Snapshot::Kind::in_place);
  snapshot_->take();  // so that no save waits for the copy's pages
  const std::string size = format_bytes(world.all_reduce(bytes, Reduce::max));
  description_ = in_background_ ? fmt::format("in the background, from a copy of {} a rank in host memory", size)
                                : fmt::format("while training waits, as {}", obstacle);
}

std::string Saver::make_copy(const std::vector<StateTensor>& tensors) {
  const int64_t bytes = Snapshot::bytes_of_copy(tensors);
  const int64_t model = job_.devices.chosen() == DeviceChoice::cpu ? job_.memory.total() : 0;
  const int64_t on_node = job_.grid.node.all_reduce(bytes + model);
  std::string no_room = fmt::format("a copy of {} a rank does not fit in host memory", format_bytes(bytes));
  if (!job_.config.checkpoint.background) return "checkpoint.background is false";
  if (!mpi_allows_threads()) return "this MPI lacks MPI_THREAD_MULTIPLE";
  if (!has_room_for_copy(on_node, host_memory_bytes())) return no_room;
  try {
    snapshot_.emplace(job_.devices.backend(), tensors, Snapshot::Kind::copy);
  } catch (const OutOfMemory&) {
    return no_room;
  }
  return {};
}

void Saver::start(const RunState& state, bool as_step, bool as_best) {
  const Stopwatch paused;
  finish();
  const Stopwatch saving;
  job_.replica.parameters().settle();
  snapshot_->take();
  step_ = state.step;

  // best.h5 comes first: a job that dies between the two names validates this step again.
  std::vector<fs::path> names;
  if (as_best) names.push_back(folder_.best());
  if (as_step) names.push_back(folder_.of_step(state.step));
  seconds_ = std::async(in_background_ ? std::launch::async : std::launch::deferred, [=, this] {
    save_checkpoint(group_, names, state, *snapshot_);
    if (!as_step) return saving.seconds();
    status_.set_saved_step(state.step);
    const double seconds = saving.seconds();
    group_.on_root([&] {
      const Config& config = job_.config;
      status_.report(Outcome::running);
      folder_.prune(config.checkpoint.keep, config.checkpoint.keep_every, config.run.rewind_to);
    });
    return seconds;
  });
  if (!in_background_) seconds_.wait();
  pause_ = paused.seconds();
  if (!in_background_) finish();
}

void Saver::finish() {
  if (!seconds_.valid()) return;
  job_.replica.parameters().settle();
  const double seconds = seconds_.get();
  longest_ = std::exchange(is_measured_, true) ? std::max(longest_, seconds) : seconds;
  log_.say("step {}  saved in {:.2f}s, with training paused for {:.2f}s", step_, seconds, pause_);
}

bool Saver::is_busy() const {
  return seconds_.valid() && seconds_.wait_for(std::chrono::seconds(0)) != std::future_status::ready;
}

}  // namespace megatrain
