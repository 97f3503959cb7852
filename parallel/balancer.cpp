#include "parallel/balancer.hpp"

#include <functional>
#include <tuple>

namespace megatrain {

std::span<const Balancer::Placed> Balancer::deal(std::span<const double> costs, int64_t bins, double capacity) {
  const auto sort = [&] {
    std::ranges::sort(placed_, {}, [&](const Placed& one) { return std::tuple(one.bin, -costs[one.item], one.item); });
  };
  placed_.clear();
  for (int64_t item = 0; item < std::ssize(costs); ++item) placed_.push_back({0, item});
  sort();

  loads_.clear();
  for (int64_t bin = 0; bin < bins; ++bin) loads_.emplace_back(0.0, bin);
  for (Placed& one : placed_) {
    if (loads_.front().first + costs[one.item] > capacity) {
      loads_.emplace_back(0.0, std::ssize(loads_));
    } else {
      std::ranges::pop_heap(loads_, std::greater{});
    }
    one.bin = loads_.back().second;
    loads_.back().first += costs[one.item];
    std::ranges::push_heap(loads_, std::greater{});
  }
  sort();
  return placed_;
}

}  // namespace megatrain
