#pragma once

#include <limits>
#include <span>
#include <vector>

#include "core/range.hpp"

namespace megatrain {

/// Deals items into bins of nearly equal cost: the costliest first, each to the lightest bin. It both deals samples to
/// ranks and packs them into micro-batches, and keeps its memory from one step to the next.
class Balancer {
 public:
  struct Placed {
    int64_t bin;
    int64_t item;
  };

  /// Starts with `bins`, and opens another whenever the lightest would pass `capacity`.
  /// The result is ordered by bin, and within one by falling cost. It lasts until the next call.
  std::span<const Placed> deal(std::span<const double> costs, int64_t bins,
                               double capacity = std::numeric_limits<double>::infinity());

 private:
  std::vector<Placed> placed_;
  std::vector<std::pair<double, int64_t>> loads_;  ///< a heap of (cost, bin)
};

}  // namespace megatrain
