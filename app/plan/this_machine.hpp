#pragma once

#include "app/config/config.hpp"
#include "parallel/cores.hpp"
#include "parallel/planner/machine.hpp"
#include "parallel/rank_device.hpp"

// The machine that the program is running on. All ranks call these together, and get the same.
namespace megatrain {

struct Launch {
  const Group& world;
  const Group& node;
  const CoreShare& cores;
  const RankDevice& device;
};

/// The launch's nodes, devices and memory, with the speeds of parallel.machine. If that is not set or has another kind
/// of device, they are those of the nearest built-in one. Nothing is timed.
Machine nominal_machine(const Launch& launch, const Config& config = {});

/// The same with the device's speeds measured, for about `seconds` in each of `precisions`, and such links as the
/// launch has.
Machine measured_machine(const Launch& launch, std::span<const DType> precisions, double seconds);

/// Whether the nominal machine's peak is that of this very device.
bool knows_peak(const Launch& launch, const Config& config = {});

}  // namespace megatrain
