#pragma once

#include <span>

#include "parallel/pipeline/schedule.hpp"

namespace megatrain {

/// What one micro-batch takes in one stage, in any unit of time.
struct StageTimes {
  double forward = 1, backward_input = 1, backward_weights = 1;
  double message = 0;  ///< each one that the stage sends
};

/// When the last rank ends. A rank's exchanges run in order beside its computations, as they do on NCCL, and a message
/// moves once both ends have posted it.
///
/// It is also the proof of a schedule. It throws a Failure if the lists would deadlock with every exchange blocking and
/// no send buffered, if messages between two ranks do not meet in order, or if an action finds another's data in its
/// slot or box.
double replay(const PipelineShape& shape, std::span<const ActionList> lists, std::span<const StageTimes> stages);

}  // namespace megatrain
