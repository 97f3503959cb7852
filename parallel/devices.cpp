#include "parallel/devices.hpp"

#include <cstdlib>

#include "core/counting_communicator.hpp"
#include "core/cpu/cpu_backend.hpp"
#include "core/cpu/guarded_backend.hpp"
#include "parallel/gpu_choice.hpp"
#include "parallel/mpi/mpi_communicator.hpp"
#include "parallel/nccl/nccl_communicator.hpp"

namespace megatrain {

Devices::Devices(const ProcessGrid& grid, DeviceChoice choice, const Notify& notify) : grid_(grid) {
  const bool guarded = std::getenv("MEGATRAIN_GUARD_MEMORY") != nullptr;
  if (choice != DeviceChoice::cpu) {
    const std::string obstacle = guarded ? "MEGATRAIN_GUARD_MEMORY is set" : open_gpus(grid, notify);
    if (choice == DeviceChoice::automatic) {
      reason_ = obstacle.empty() ? "every rank has a GPU of its own" : obstacle;
    } else if (!obstacle.empty()) {
      throw InputError("run.device = \"cuda\", but {}.\nTo compute on the CPU, set run.device = \"cpu\".", obstacle);
    }
  }
  if (!backend_) backend_ = guarded ? make_guarded_backend(grid.node.size()) : make_cpu_backend(grid.node.size());
  best_precision_ =
      best_shared_precision(grid.world, backend_->accelerates(DType::bf16), backend_->accelerates(DType::fp16));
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

std::string Devices::open_gpus([[maybe_unused]] const ProcessGrid& grid, [[maybe_unused]] const Notify& notify) {
  if constexpr (MEGATRAIN_WITH_CUDA) {
    const GpuChoice choice = choose_gpu(grid.world, grid.node, find_gpus());
    if (!choice.gpu) return choice.why_not;
    std::string obstacle;
    try {
      if (grid.world.size() > 1) require_nccl();
      backend_ = make_cuda_backend(*choice.gpu, notify, [&world = grid.world](FunctionRef<void()> wait) {
        const Waiting waiting(world, "the GPU work");
        wait();
      });
    } catch (const Failure& error) {
      obstacle = fmt::format("rank {} cannot use its {}: {}", grid.world.rank(), choice.gpu->name, error.what());
    }
    obstacle = grid.world.first_nonempty(obstacle);
    if (!obstacle.empty()) backend_.reset();
    return obstacle;
  }
  return "this program was built without CUDA";
}

std::unique_ptr<Communicator> Devices::connect(const Group& group) const {
  if (group.size() == 1) return std::make_unique<LocalCommunicator>();
  if constexpr (MEGATRAIN_WITH_CUDA) {
    if (backend_->device() == Device::cuda) return make_nccl_communicator(group, *backend_);
  }
  return make_mpi_communicator(group);
}

}  // namespace megatrain
