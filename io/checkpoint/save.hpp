#pragma once

#include "io/checkpoint/run_state.hpp"
#include "io/checkpoint/snapshot.hpp"

namespace megatrain {

/// Writes one file, each element once, with rank 0's `state`. It takes its `names`, in order, only when it is whole and
/// on disk. All ranks throw a SharedFailure if any cannot write, or has a value that is not finite.
void save_checkpoint(const Group& group, const std::vector<fs::path>& names, const RunState& state,
                     const Snapshot& snapshot);

}  // namespace megatrain
