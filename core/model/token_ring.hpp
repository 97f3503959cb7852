#pragma once

#include "core/model/pass.hpp"

// Tensor ranks each own an equal range of a micro-batch's rows. The first two functions pass those ranges round the
// ranks as a ring, so that each hop's message travels while the previous hop's rows are computed on.
namespace megatrain {

/// Calls `use` with each rank's rows and their range among all rows, beginning with `own`. Gives all rows, which lie in
/// `arena` unless they are `own`.
Tensor for_each_ranks_rows(Pass& pass, const Tensor& own, Arena& arena, FunctionRef<void(Range, const Tensor&)> use);

/// Leaves in `own` the sum of all ranks' terms for this rank's rows. `compute` fills in this rank's term for a range.
void sum_to_own_rows(Pass& pass, const Tensor& own, FunctionRef<void(Range, const Tensor&)> compute);

/// All ranks' rows at once, in the scratch arena. They travel beside the work that `meanwhile` queues.
Tensor gather_rows(
    Pass& pass, const Tensor& own, FunctionRef<void()> meanwhile = [] {});

}  // namespace megatrain
