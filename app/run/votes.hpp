#pragma once

#include "core/range.hpp"

namespace megatrain {

/// What each rank knows alone and all must act on together: 0 or 1 on a rank, and then the sum over the ranks.
/// They ride on the step's all-reduce of the loss, so they have its type.
struct Votes {
  double signal = 0;
  double stop_file = 0;
  double time_limit = 0;
  double save_is_due = 0;
  double still_saving = 0;
  double compare_speeds = 0;
};

constexpr int64_t vote_count = sizeof(Votes) / sizeof(double);

}  // namespace megatrain
