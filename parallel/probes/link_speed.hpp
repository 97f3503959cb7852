#pragma once

#include <optional>

#include "parallel/devices.hpp"

// Times the communicators that training uses, on its device's memory. All ranks call these together. Messages grow
// until one takes some rank 20 ms, or to 32 MiB, so that a slow network takes no longer to measure than a fast one.
namespace megatrain {

struct LinkSpeed {
  double latency = 0;           ///< seconds for a few bytes
  double bytes_per_second = 0;  ///< that one rank sends, while it receives as much and all the others do the same
  double slower_link = 0;       ///< the same with its other neighbour
};

/// Between this rank and the faster of its two neighbours in `group`, so that a bad link shows only at its own rank.
/// Every rank names a group, and gets nothing if it is alone in it.
std::optional<LinkSpeed> measure_link(const Devices& devices, const Group& group);

/// Over all r ranks, each of which is taken to send 2 (r - 1) / r times the tensor, as in a ring. Nothing for one rank.
std::optional<LinkSpeed> measure_all_reduce(const Devices& devices);

}  // namespace megatrain
