#include "parallel/rank_device.hpp"

#include <cstdlib>

#include "core/cpu/cpu_backend.hpp"
#include "core/cpu/guarded_backend.hpp"
#include "parallel/gpu_choice.hpp"
#include "parallel/host_memory.hpp"
#include "parallel/nccl/nccl_communicator.hpp"

namespace megatrain {
namespace {

/// Gives every rank a CUDA back end, or gives none and returns the obstacle.
std::string open_gpus([[maybe_unused]] const Group& world, [[maybe_unused]] const Group& node,
                      [[maybe_unused]] const Notify& notify, [[maybe_unused]] std::shared_ptr<Backend>& backend) {
  if constexpr (MEGATRAIN_WITH_CUDA) {
    const GpuChoice choice = choose_gpu(world, node, find_gpus());
    if (!choice.gpu) return choice.why_not;
    std::string obstacle;
    try {
      if (world.size() > 1) require_nccl();
      backend = make_cuda_backend(*choice.gpu, notify, [&world](FunctionRef<void()> wait) {
        const Waiting waiting(world, "the GPU work");
        wait();
      });
    } catch (const Failure& error) {
      obstacle = fmt::format("rank {} cannot use its {}: {}", world.rank(), choice.gpu->name, error.what());
    }
    obstacle = world.first_nonempty(obstacle);
    if (!obstacle.empty()) backend.reset();
    return obstacle;
  }
  return "this program was built without CUDA";
}

}  // namespace

RankDevice::RankDevice(const Group& world, const Group& node, DeviceChoice choice, const Notify& notify) {
  const bool guarded = std::getenv("MEGATRAIN_GUARD_MEMORY") != nullptr;
  if (choice != DeviceChoice::cpu) {
    const std::string obstacle = guarded ? "MEGATRAIN_GUARD_MEMORY is set" : open_gpus(world, node, notify, backend);
    if (choice == DeviceChoice::automatic) {
      reason = obstacle.empty() ? "every rank has a GPU of its own" : obstacle;
    } else if (!obstacle.empty()) {
      throw InputError(
          "run.device = \"cuda\", but {}.\nTo compute on the CPU, set run.device = \"cpu\", or with a MODEL give "
          "--device cpu.",
          obstacle);
    }
  }
  const int64_t host_bytes = host_memory_bytes() / node.size();
  if (!backend) backend = guarded ? make_guarded_backend(host_bytes) : make_cpu_backend(host_bytes);
  best_precision = best_shared_precision(world, backend->accelerates(DType::bf16), backend->accelerates(DType::fp16));
}

}  // namespace megatrain
