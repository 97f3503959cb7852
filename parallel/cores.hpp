#pragma once

#include "parallel/mpi/group.hpp"

namespace megatrain {

struct CoreShare {
  int threads = 1;
  int idle_cores = 0;  ///< on this node, that no rank of the job may use
  int allowed = 0;     ///< the cores that this rank may use
  int on_node = 0;
  double share = 0;  ///< what they come to, where other ranks may use them too
};

/// This rank's share of the physical cores in its affinity mask, given the node's other ranks that may use them and
/// a container's CPU quota. OMP_NUM_THREADS overrides it.
CoreShare share_cores(const Group& node);

}  // namespace megatrain
