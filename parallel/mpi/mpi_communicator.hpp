#pragma once

#include <memory>

#include "core/communicator.hpp"
#include "parallel/mpi/group.hpp"

namespace megatrain {

/// Collectives on host memory. Reductions and all-gathers have finished when they return, unless they are small, and
/// a reduce-scatter overwrites its `whole`. `group` must outlive it.
/// MPI counts in 31 bits, so a tensor of more than `most_elements` goes in pieces.
std::unique_ptr<Communicator> make_mpi_communicator(const Group& group, int most_elements = 1 << 27);

}  // namespace megatrain
