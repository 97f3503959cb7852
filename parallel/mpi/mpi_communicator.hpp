#pragma once

#include <memory>

#include "core/communicator.hpp"
#include "parallel/mpi/group.hpp"

namespace megatrain {

/// Collectives on host memory, as MPI's non-blocking ones. `group` must outlive it.
std::unique_ptr<Communicator> make_mpi_communicator(const Group& group);

}  // namespace megatrain
