#pragma once

#include "app/run/job.hpp"

// What the planner says of a job. All ranks call these together, and get the same.
namespace megatrain {

/// One rank's FLOP/s, of which MFU is a share: the peak of a known GPU or of parallel.machine, and otherwise the rate
/// of a large GEMM, which this measures.
double peak_flops(const Job& job);

/// On parallel.machine, or else on this machine as measured now.
double predicted_step_seconds(const Job& job);

}  // namespace megatrain
