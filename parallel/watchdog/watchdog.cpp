#include "parallel/watchdog/watchdog.hpp"

#include <pthread.h>

#include "core/cpu/threads.hpp"

namespace megatrain {
namespace {

constexpr int children = 16;

// Tags below `goodbye` are heartbeats, with these two bits.
constexpr int has_moved = 1, has_flag = 2;
constexpr int goodbye = 4, question = 5, answer = 6;

template <class Duration>
double seconds_in(Duration duration) {
  return std::chrono::duration<double>(duration).count();
}

std::string name_of(Task task, int64_t step) {
  switch (task) {
    case Task::start_up: return "start-up";
    case Task::validation: return fmt::format("the validation of step {}", step);
    case Task::save: return fmt::format("a save at step {}", step);
    case Task::step: break;
  }
  return fmt::format("step {}", step);
}

}  // namespace

Watchdog::Watchdog(const Group& world, Settings settings)
    : settings_(std::move(settings)), group_(world.for_background()), hosts_(world), watched_(world.activity()) {
  if (pthread_getcpuclockid(pthread_self(), &cpu_clock_) != 0) throw Failure("The thread's CPU time cannot be read.");
  const int rank = world.rank();
  if (rank > 0) neighbours_.push_back({(rank - 1) / children});
  for (int child = rank * children + 1; child <= (rank + 1) * children && child < world.size(); ++child)
    neighbours_.push_back({child});
  thread_ = std::thread([this] {
    flush_subnormals();  // MPI may run the other thread's reductions here
    try {
      run();
    } catch (const std::exception& error) {
      settings_.on_stall(fmt::format("The watchdog of rank {} on {} has lost touch: {}", group_.rank(),
                                     hosts_.of(group_.rank()), error.what()));
    }
  });
}

Watchdog::~Watchdog() {
  {
    const std::scoped_lock lock(mutex_);
    // An exception may be this rank's alone, and then no neighbour is leaving.
    shared_.linger = std::uncaught_exceptions() > 0 ? 1 : std::numeric_limits<double>::infinity();
  }
  ending_.notify_one();
  thread_.join();
}

void Watchdog::begin(Task task, int64_t step) {
  const std::scoped_lock lock(mutex_);
  const Clock::time_point now = Clock::now();
  double& longest = shared_.longest.at(static_cast<size_t>(std::exchange(shared_.task, task)));
  longest = std::max(longest, seconds_in(now - std::exchange(shared_.begun, now)));
  shared_.step = step;
  ++shared_.tasks_begun;
}

void Watchdog::include(std::shared_ptr<const Activity> saver) {
  const std::scoped_lock lock(mutex_);
  shared_.saver = std::move(saver);
}

void Watchdog::run() {
  const double beat = std::min(std::min(settings_.silence, settings_.least_limit) / 10, 1.0);
  double last_beat = 0;
  std::optional<double> left;
  for (Clock::time_point before = Clock::now();;) {
    std::unique_lock lock(mutex_);
    ending_.wait_for(lock, std::chrono::duration<double>(left ? 0.001 : std::min(beat, 0.1)),
                     [&] { return !left && shared_.linger > 0; });
    const Shared shared = shared_;
    lock.unlock();
    const Clock::time_point time = Clock::now();
    now_ += std::min(seconds_in(time - std::exchange(before, time)), 0.2);

    receive(shared);
    look_at_own_rank(shared);
    if (!left && (shared.linger > 0 || now_ - last_beat >= beat)) {
      const int tag = shared.linger > 0 ? goodbye : (moved_ > last_beat ? has_moved : 0) | (flagged_ ? has_flag : 0);
      for (const Neighbour& neighbour : neighbours_) send(neighbour.rank, tag);
      last_beat = now_;
      if (tag == goodbye) left = now_;
    }
    if (left && (now_ - *left > shared.linger || std::ranges::all_of(neighbours_, &Neighbour::has_left))) return;
    if (flagged_ && group_.is_root()) settings_.on_flag(shared.task, now_ - *flagged_);
    if (now_ >= quiet_until_) call_roll(shared);
  }
}

/// A send that fails is a silence at the other end, which is reported there.
void Watchdog::send(int rank, int tag, std::string_view bytes) const {
  MPI_Request request = MPI_REQUEST_NULL;
  if (MPI_Isend(bytes.data(), static_cast<int>(bytes.size()), MPI_CHAR, rank, tag, group_.handle(), &request) ==
      MPI_SUCCESS)
    check_mpi(MPI_Request_free(&request), "MPI_Request_free");
}

void Watchdog::receive(const Shared& shared) {
  // A probe that finds nothing may be the one that lets a message in.
  for (int misses = 0; misses < 2;) {
    int found = 0;
    MPI_Status status{};
    check_mpi(MPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, group_.handle(), &found, &status), "MPI_Iprobe");
    misses = found == 0 ? misses + 1 : 0;
    if (found == 0) continue;
    const int from = status.MPI_SOURCE;
    const int tag = status.MPI_TAG;
    std::array<char, 256> text{};
    check_mpi(MPI_Recv(text.data(), text.size() - 1, MPI_CHAR, from, tag, group_.handle(), MPI_STATUS_IGNORE),
              "MPI_Recv");

    if (tag == question) {
      const Answer own = own_answer(shared);
      send(from, answer, sent_.emplace_back(static_cast<char>(own.kind) + own.doing));
      if (!answers_.empty() && from > group_.rank()) continue;
      answers_.clear();
      quiet_until_ = now_ + 60;
    } else if (tag == answer) {
      if (!answers_.empty()) answers_[from] = {static_cast<Answer::Kind>(text[0]), &text[1]};
    } else {
      Neighbour& neighbour = *std::ranges::find(neighbours_, from, &Neighbour::rank);
      neighbour = {from, now_, tag == goodbye};
      if (from > group_.rank() && (tag & has_moved) != 0) moved_ = now_;
      if (from > group_.rank() && (tag & has_flag) != 0 && !flagged_) flagged_ = now_;
    }
  }
}

void Watchdog::look_at_own_rank(const Shared& shared) {
  timespec used{};
  clock_gettime(cpu_clock_, &used);
  const int64_t cpu_time = used.tv_sec * 1'000'000'000 + used.tv_nsec;
  const bool has_computed = std::exchange(cpu_time_, cpu_time) != cpu_time && waiting_thread(shared) == nullptr;
  const int64_t progress = watched_->progress + (shared.saver ? shared.saver->progress.load() : 0);
  if (std::exchange(progress_, progress) != progress || has_computed) moved_ = now_;
  if (std::exchange(tasks_begun_, shared.tasks_begun) != shared.tasks_begun) task_begun_ = now_;
  if (!flagged_ && settings_.flag()) flagged_ = now_;
}

std::string Watchdog::find_stall(const Shared& shared) const {
  for (const auto& [rank, heard, has_left] : neighbours_) {
    if (!has_left && now_ - heard > settings_.silence)
      return fmt::format("rank {} has not been heard from for {:.0f}s", rank, now_ - heard);
  }
  if (!group_.is_root()) return {};
  const double longest = shared.longest.at(static_cast<size_t>(shared.task));
  const double limit = std::max(settings_.least_limit, 20 * longest);
  if (now_ - moved_ > limit) return fmt::format("no rank has made progress for {:.0f}s", now_ - moved_);
  if ((shared.task == Task::step || shared.task == Task::validation) && longest > 0 && now_ - task_begun_ > limit) {
    return fmt::format("{} has taken {:.0f}s, and the longest before took {:.1f}s", name_of(shared.task, shared.step),
                       now_ - task_begun_, longest);
  }
  return {};
}

void Watchdog::call_roll(const Shared& shared) {
  if (answers_.empty()) {
    cause_ = find_stall(shared);
    if (cause_.empty()) return;
    answers_.resize(group_.size());
    answers_[group_.rank()] = own_answer(shared);
    for (int rank = 0; rank < group_.size(); ++rank) {
      if (rank != group_.rank()) send(rank, question);
    }
    roll_ends_ = now_ + std::clamp(settings_.silence / 10, 1.0, 5.0) + group_.size() / 500.0;
  }
  if (now_ < roll_ends_) return;
  settings_.on_stall(fmt::format("The watchdog is ending the job, which has stalled: {}.{}", cause_,
                                 describe_roll_call(answers_, [&](int rank) { return hosts_.of(rank); })));
}

const Activity* Watchdog::waiting_thread(const Shared& shared) const {
  if (watched_->waiting_in != nullptr) return watched_.get();
  return shared.task == Task::save && shared.saver && shared.saver->waiting_in != nullptr ? shared.saver.get()
                                                                                          : nullptr;
}

Answer Watchdog::own_answer(const Shared& shared) const {
  const std::string task = name_of(shared.task, shared.step);
  const Activity* thread = waiting_thread(shared);
  const char* wait = thread == nullptr ? nullptr : thread->waiting_in.load();
  if (wait == nullptr) return {Answer::Kind::absent, task};
  return {Answer::Kind::waiting, fmt::format("{} of {} ranks, in {}", wait, thread->among.load(), task)};
}

}  // namespace megatrain
