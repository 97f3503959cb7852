#include "parallel/devices.hpp"

#include "core/counting_communicator.hpp"
#include "core/cuda/cuda_clock.hpp"
#include "core/timed_communicator.hpp"
#include "parallel/mpi/mpi_communicator.hpp"
#include "parallel/nccl/nccl_communicator.hpp"

namespace megatrain {

Devices::Devices(const ProcessGrid& grid, RankDevice device)
    : grid_(grid), device_(std::move(device)), communication_(make_clock()) {
  world_ = connect(grid.world);
  tensor_ = connect(grid.tensor);
  pipeline_ = connect(grid.pipeline);
  const auto counted = [&](const Group& group) {
    return std::make_unique<CountingCommunicator>(connect(group), data_bytes_sent_);
  };
  data_ = counted(grid.data);
  if (grid.shards.size() < grid.data.size()) shards_ = counted(grid.shards);
  if (grid.replicas.size() < grid.data.size()) replicas_ = counted(grid.replicas);
}

std::unique_ptr<Communicator> Devices::connect(const Group& group) const {
  if (group.size() == 1) return std::make_unique<LocalCommunicator>();
  const auto timed = [&](std::unique_ptr<Communicator> link) {
    return std::make_unique<TimedCommunicator>(std::move(link), *communication_, backend().device());
  };
  if constexpr (MEGATRAIN_WITH_CUDA) {
    if (device_.is_gpu()) return timed(make_nccl_communicator(group, backend()));
  }
  return timed(make_mpi_communicator(group));
}

std::unique_ptr<StreamClock> Devices::make_clock() const {
  if constexpr (MEGATRAIN_WITH_CUDA) {
    if (device_.is_gpu()) return make_cuda_clock(backend());
  }
  return std::make_unique<HostClock>();
}

}  // namespace megatrain
