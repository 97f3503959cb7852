#pragma once

#include "parallel/mpi/group.hpp"

namespace megatrain {

struct CoreShare {
  int threads = 1;
  int idle_cores = 0;  ///< on this node, that no rank of the job may use
};

/// This rank's share of the physical cores in its affinity mask, given the node's other ranks that may use them and
/// a container's CPU quota. OMP_NUM_THREADS overrides it.
CoreShare share_cores(const Group& node);

}  // namespace megatrain
