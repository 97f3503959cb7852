#pragma once

#include <chrono>

#include "core/backend/memory.hpp"
#include "parallel/mpi/group.hpp"

namespace megatrain {

/// Finds ranks that are always slow. Their shares of a step differ by design, and a GPU's waits look like its work,
/// so now and then all time the same GEMM instead.
class SlowRanks : Immovable {
 public:
  SlowRanks(const Group& world, Backend& backend) : world_(world), backend_(backend) {}

  /// Soon at first and while a rank is in doubt, and later every five minutes.
  bool comparison_is_due() const { return world_.is_root() && world_.size() > 1 && Clock::now() >= next_; }
  /// Collective; it takes a twentieth of a second. Gives a warning if it finds ranks that it has not named before.
  std::string compare();

 private:
  using Clock = std::chrono::steady_clock;

  int64_t gemms_a_second();

  const Group& world_;
  Backend& backend_;
  std::chrono::seconds pause_{2};
  Clock::time_point next_ = Clock::now() + pause_;
  int slow_in_a_row_ = 0;  ///< this rank
  bool is_named_ = false;
  bool is_repeat_ = false;  ///< the last comparison left some rank in doubt
};

}  // namespace megatrain
