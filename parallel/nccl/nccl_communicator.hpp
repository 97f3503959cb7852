#pragma once

#include "core/cuda/cuda_backend.hpp"
#include "parallel/mpi/group.hpp"

namespace megatrain {

struct NcclLibrary;

/// Throws a Failure if NCCL cannot be loaded.
void require_nccl();

/// Collectives by NCCL among the ranks of `group`, which all call this together, each with a GPU of its own.
/// `group` outlives the result.
std::unique_ptr<Communicator> make_nccl_communicator(const Group& group, Backend& backend);
/// The same on given parts, which can be stand-ins where there is no GPU.
std::unique_ptr<Communicator> make_nccl_communicator(const Group& group, const NcclLibrary& nccl,
                                                     std::unique_ptr<SideStream> side);

}  // namespace megatrain
