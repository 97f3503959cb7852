#pragma once

#include <optional>
#include <span>
#include <string>

#include "parallel/mpi/group.hpp"

namespace megatrain {

/// Where every rank runs, learnt while all can still say.
class HostNames {
 public:
  explicit HostNames(const Group& world);
  std::string_view of(int rank) const;

 private:
  size_t width_;
  std::string names_;  ///< [ranks, width], padded with zeros
};

/// What a rank's watchdog says of it.
struct Answer {
  enum class Kind : char { none, absent, waiting };

  Kind kind = Kind::none;
  std::string doing;  ///< such as "step 12" or "an all-reduce of 8 ranks, in step 12"

  auto operator<=>(const Answer&) const = default;  // NOLINT(modernize-use-nullptr): a false alarm
};

/// Such as "ranks 0-3, 8 on node1, node2", cut short where that would be long. `ranks` is in order.
std::string name_ranks(std::span<const int> ranks, FunctionRef<std::string_view(int rank)> host_of);

/// A few lines, whatever the number of ranks: those that gave no answer, did not arrive, and wait. One answer a rank.
std::string describe_roll_call(std::span<const Answer> answers, FunctionRef<std::string_view(int rank)> host_of);

}  // namespace megatrain
