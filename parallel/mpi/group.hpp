#pragma once

#include <mpi.h>

#include <span>
#include <string>
#include <vector>

#include "core/error.hpp"
#include "core/function_ref.hpp"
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

/// An MPI communicator, with the small blocking collectives on host values that steer a run.
class Group {
 public:
  static Group world();
  Group(Group&& other) noexcept;
  Group& operator=(Group&&) = delete;
  ~Group();

  /// The ranks that give the same `color`, in their present order.
  Group split(int color) const;
  /// The ranks that share this one's memory.
  Group node() const;

  MPI_Comm handle() const { return handle_; }
  int rank() const { return rank_; }
  int size() const { return size_; }
  bool is_root() const { return rank_ == 0; }

  /// Unsigned sums wrap.
  void all_reduce(std::span<uint64_t> values, Reduce how = Reduce::sum) const;
  void all_reduce(std::span<int64_t> values, Reduce how = Reduce::sum) const;
  int64_t all_reduce(int64_t value, Reduce how = Reduce::sum) const;
  /// `values` has an equal part for each rank, and comes with this rank's filled in.
  void all_gather(std::span<int32_t> values) const;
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
  explicit Group(MPI_Comm handle);

  MPI_Comm handle_;
  int rank_ = 0;
  int size_ = 0;
};

}  // namespace megatrain
