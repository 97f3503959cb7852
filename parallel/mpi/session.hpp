#pragma once

#include <optional>

#include "core/ownership.hpp"
#include "parallel/mpi/group.hpp"

namespace megatrain {

/// MPI's life in this process, and the only source of rank and size.
class Session : Immovable {
 public:
  Session();
  ~Session();

  const Group& world() const { return *world_; }

  /// A launch in which the launcher started several processes and each is alone in its MPI world.
  struct SplitLaunch {
    std::string message;
    bool is_first = false;  ///< of the launcher's processes
  };
  std::optional<SplitLaunch> split_launch() const;
  /// Refuses such a launch.
  void require_sound_launch() const;

  /// Prints `message` once for the whole job. If `shared` and all ranks do arrive here, it returns and the job ends
  /// in order. Otherwise it ends every rank with `status`.
  void report_failure(const std::string& message, int status, bool shared) const;

 private:
  std::optional<Group> world_;
  std::optional<Group> failing_;  ///< no other collective can be under way on it
};

}  // namespace megatrain
