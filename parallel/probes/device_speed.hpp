#pragma once

#include "parallel/planner/machine.hpp"

// Times the operations that training uses, on all of a back end's threads.
namespace megatrain {

/// The best FLOP/s, over about `seconds`, of about the smallest GEMM that runs at full speed.
double measure_peak_flops(Backend& backend, DType precision, double seconds);
/// The best rate at which y += x reads and writes bytes, on far more than any cache holds.
double measure_memory_bandwidth(Backend& backend, double seconds);

/// The rates that best explain the times of some small GEMMs, attentions and kernels, over about `seconds`.
Machine::Speed measure_speed(Backend& backend, DType precision, double seconds);

/// Bytes a second from the device's memory to `Memory::staging`.
double measure_host_bandwidth(Backend& backend);

}  // namespace megatrain
