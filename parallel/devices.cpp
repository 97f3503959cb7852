#include "parallel/devices.hpp"

#include <cstdlib>

#include "core/cpu/cpu_backend.hpp"
#include "core/cpu/guarded_backend.hpp"
#include "parallel/mpi/mpi_communicator.hpp"

namespace megatrain {

Devices::Devices(const ProcessGrid& grid, DeviceChoice /*choice*/) {
  const bool guarded = std::getenv("MEGATRAIN_GUARD_MEMORY") != nullptr;
  backend_ = guarded ? make_guarded_backend(grid.node.size()) : make_cpu_backend(grid.node.size());
  if (grid.world.all_reduce(backend_->accelerates(DType::bf16) ? 1 : 0, Reduce::min) == 1) best_precision_ = DType::bf16;
  world_ = connect(grid.world);
  tensor_ = connect(grid.tensor);
  data_ = connect(grid.data);
}

std::unique_ptr<Communicator> Devices::connect(const Group& group) const {
  if (group.size() == 1) return std::make_unique<LocalCommunicator>();
  return make_mpi_communicator(group);
}

}  // namespace megatrain
