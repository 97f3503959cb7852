#pragma once

#include <mpi.h>

#include <atomic>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "core/error.hpp"
#include "core/function_ref.hpp"
#include "core/ownership.hpp"
#include "core/range.hpp"

namespace megatrain {

/// A failure that every rank throws at the same point, so that the job can end in order. So is every InputError.
class SharedFailure : public Failure {
 public:
  using Failure::Failure;
};

/// Throws a Failure unless `status` is MPI_SUCCESS.
void check_mpi(int status, const char* call);

enum class Reduce : uint8_t { sum, min, max };

/// What the thread that uses a family of groups is doing, for the watchdog to read.
struct Activity {
  std::atomic<int64_t> progress = 0;              ///< counts the waits that have ended, and other signs of life
  std::atomic<const char*> waiting_in = nullptr;  ///< such as "an all-reduce"
  std::atomic<int> among = 0;                     ///< the ranks that take part in that
};

/// An MPI communicator, with the small blocking collectives on host values that steer a run.
class Group {
 public:
  static Group world();
  Group(Group&& other) noexcept;
  Group& operator=(Group&&) = delete;
  ~Group();

  /// The same ranks. Unlike `split`, it gathers nothing from them.
  Group copy() const;
  /// The ranks that give the same `color`, in their present order.
  Group split(int color) const;
  /// The ranks that share this one's memory.
  Group node() const;

  /// The same ranks, for a background thread. It has its own Activity, and sleeps while it waits for the others.
  Group for_background() const;

  const std::shared_ptr<Activity>& activity() const { return activity_; }
  MPI_Comm handle() const { return handle_; }
  int rank() const { return rank_; }
  int size() const { return size_; }
  bool is_root() const { return rank_ == 0; }

  /// Unsigned sums wrap.
  void all_reduce(std::span<uint64_t> values, Reduce how = Reduce::sum) const;
  void all_reduce(std::span<int64_t> values, Reduce how = Reduce::sum) const;
  void all_reduce(std::span<double> values, Reduce how = Reduce::sum) const;
  int64_t all_reduce(int64_t value, Reduce how = Reduce::sum) const;
  /// `values` has an equal part for each rank, and comes with this rank's filled in.
  void all_gather(std::span<int32_t> values) const;
  void all_gather(std::span<double> values) const;
  /// The sum of the lower ranks' values.
  int64_t sum_before(int64_t value) const;
  /// On rank 0, every rank's bytes in the order of the ranks. The others get none.
  std::string gather(std::string bytes) const;
  void broadcast_bytes(std::span<std::byte> bytes, int root = 0) const;
  void broadcast(std::string& text, int root = 0) const;
  template <class T>
  requires std::is_trivially_copyable_v<T>
  void broadcast(T& value, int root = 0) const { broadcast_bytes(std::as_writable_bytes(std::span(&value, 1)), root); }

  /// The text of the lowest rank whose own is not empty, on every rank.
  std::string first_nonempty(std::string text) const;
  /// Runs `work`, which may fail on some ranks only. If it does, all throw the lowest one's error.
  void together(FunctionRef<void()> work) const;
  /// The same for work that only rank 0 does.
  void on_root(FunctionRef<void()> work) const;

 private:
  friend class Waiting;
  Group(MPI_Comm handle, std::shared_ptr<Activity> activity);

  MPI_Comm handle_;
  int rank_ = 0;
  int size_ = 0;
  std::shared_ptr<Activity> activity_;
  bool sleeps_ = false;
};

/// Surrounds a blocking call that all of a group make. `what` is a literal. MPI's own waits spin, so in a background
/// group it first sleeps until all have come.
class Waiting : Immovable {
 public:
  Waiting(const Group& group, const char* what);
  ~Waiting();

 private:
  Activity& activity_;
};

/// Whether MPI lets a second thread call it.
bool mpi_allows_threads();

}  // namespace megatrain
