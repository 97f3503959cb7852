#pragma once

#include <array>
#include <chrono>
#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>
#include <thread>

#include "parallel/watchdog/roll_call.hpp"

namespace megatrain {

enum class Task : uint8_t { start_up, step, validation, save };

/// A thread on every rank that notices a stalled job. The ranks form a tree and send empty heartbeats to their
/// neighbours in it. The job has stalled if
///  - a neighbour falls silent, or
///  - for a task's limit no rank has finished a wait or used its CPU outside one, or
///  - a step or validation, once one has been measured, outlasts its limit.
/// The rank that notices calls the roll; where several do, the lowest speaks. It needs `mpi_allows_threads`.
class Watchdog : Immovable {
 public:
  /// The functions are called on the watchdog's thread.
  struct Settings {
    double silence = 0;      ///< seconds
    double least_limit = 0;  ///< seconds; a task's limit is this, or 20 times its longest so far
    std::function<bool()> flag;
    std::function<void(Task, double seconds)> on_flag;  ///< on rank 0, again and again from when any rank's is up
    std::function<void(const std::string&)> on_stall;   ///< on one rank; it must end the job
  };

  /// Watches the calling thread, which is the one that uses `world`.
  Watchdog(const Group& world, Settings settings);
  ~Watchdog();

  void begin(Task task, int64_t step);
  /// Watches too the thread that saves, on which this one may wait.
  void include(std::shared_ptr<const Activity> saver);

 private:
  using Clock = std::chrono::steady_clock;

  struct Neighbour {
    int rank = 0;
    double heard = 0;
    bool has_left = false;
  };

  /// All that the two threads share, under `mutex_`.
  struct Shared {
    Task task = Task::start_up;
    int64_t step = 0;
    int64_t tasks_begun = 0;
    Clock::time_point begun = Clock::now();
    std::array<double, 4> longest{};  ///< seconds, by task
    std::shared_ptr<const Activity> saver;
    double linger = 0;  ///< above 0 once the thread is to end: seconds to wait for the neighbours' goodbyes
  };

  void run();
  void send(int rank, int tag, std::string_view bytes = {}) const;
  void receive(const Shared& shared);
  void look_at_own_rank(const Shared& shared);
  std::string find_stall(const Shared& shared) const;
  void call_roll(const Shared& shared);
  /// Null unless this rank is held up by others.
  const Activity* waiting_thread(const Shared& shared) const;
  Answer own_answer(const Shared& shared) const;

  const Settings settings_;
  const Group group_;
  const HostNames hosts_;
  const std::shared_ptr<const Activity> watched_;
  clockid_t cpu_clock_{};
  std::mutex mutex_;
  std::condition_variable ending_;
  Shared shared_;

  // The watchdog thread's own. Times are on `now_`, which stands still while the whole process is suspended.
  double now_ = 0;
  std::vector<Neighbour> neighbours_;  ///< the parent, if any, comes first
  int64_t progress_ = 0, cpu_time_ = 0, tasks_begun_ = 0;
  double task_begun_ = 0, moved_ = 0;  ///< `moved_` and `flagged_` cover this rank's subtree
  std::optional<double> flagged_;
  double quiet_until_ = 0;  ///< while another rank calls the roll
  double roll_ends_ = 0;
  std::string cause_;
  std::vector<Answer> answers_;   ///< empty unless this rank is calling the roll
  std::deque<std::string> sent_;  ///< answers that MPI may still be reading
  std::thread thread_;
};

}  // namespace megatrain
