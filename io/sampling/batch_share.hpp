#pragma once

#include "parallel/balancer.hpp"
#include "parallel/layout.hpp"

namespace megatrain {

/// A data rank's part in dealing a step's samples. Every rank at a table sorts all of that table's samples, so a large
/// batch is cut over several tables, each with enough samples that chance makes their costs nearly equal.
class BatchShare {
 public:
  static constexpr int64_t least_at_a_table = 1 << 14;

  BatchShare(int64_t sequences, Coordinate data) {
    const int64_t tables = std::clamp<int64_t>(sequences / least_at_a_table, 1, data.size);
    table_ = static_cast<int>(((data.rank + 1) * tables - 1) / data.size);
    const int64_t first = data.size * int64_t{table_} / tables, end = data.size * (table_ + int64_t{1}) / tables;
    seat_ = {static_cast<int>(data.rank - first), static_cast<int>(end - first)};
    samples_ = {sequences * first / data.size, sequences * end / data.size - sequences * first / data.size};
  }

  int table() const { return table_; }
  /// This rank among those at its table.
  Coordinate seat() const { return seat_; }
  /// The table's, counted from the step's first. The rest count from the table's first.
  Range samples() const { return samples_; }
  /// Those whose costs this rank finds.
  Range looked_up() const { return Range{0, samples_.count}.chunk(seat_.rank, ceil_div(samples_.count, seat_.size)); }
  /// Those that it trains on, of all that were dealt to the table's seats.
  std::span<const Balancer::Placed> own(std::span<const Balancer::Placed> dealt) const {
    const auto start_of = [&](int64_t bin) { return std::ranges::lower_bound(dealt, bin, {}, &Balancer::Placed::bin); };
    return {start_of(seat_.rank), start_of(seat_.rank + 1)};
  }

 private:
  int table_;
  Coordinate seat_;
  Range samples_;
};

}  // namespace megatrain
