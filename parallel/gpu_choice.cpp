#include "parallel/gpu_choice.hpp"

#include <cstdlib>

namespace megatrain {
namespace {

/// NCCL lets ranks share a GPU if NCCL_HOSTID tells it that they are on different hosts.
GpuUuid as_nccl_sees(GpuUuid uuid) {
  if (const char* host = std::getenv("NCCL_HOSTID"))
    uuid[0] ^= static_cast<int32_t>(std::hash<std::string_view>()(host));
  return uuid;
}

/// The lowest rank of the node that has taken this GPU, as a rank of the world.
int first_taker(const Group& world, const Group& node, const GpuUuid& uuid) {
  constexpr size_t words = std::tuple_size_v<GpuUuid> + 1;  // the UUID, then the rank
  std::vector<int32_t> claims(words * node.size());
  *std::ranges::copy(uuid, &claims[words * node.rank()]).out = world.rank();
  node.all_gather(claims);
  size_t first = 0;
  while (!std::ranges::equal(uuid, std::span(claims).subspan(first, uuid.size()))) first += words;
  return claims[first + uuid.size()];
}

}  // namespace

GpuChoice choose_gpu(const Group& world, const Group& node, const VisibleGpus& visible) {
  const bool has_none = visible.gpus.empty();
  if (const int64_t without = world.all_reduce(has_none ? 1 : 0); without > 0) {
    const std::string place = without == world.size() ? "" : fmt::format("on rank {}, ", world.rank());
    return {.why_not = world.first_nonempty(has_none ? place + visible.why_none : "")};
  }

  // The remainder serves launchers that show each rank only its own GPU, or only those of its socket.
  const Gpu& gpu = visible.gpus[node.rank() % visible.gpus.size()];
  const int taker = first_taker(world, node, as_nccl_sees(gpu.uuid));
  std::string clash;
  if (taker != world.rank()) {
    clash = fmt::format(
        "ranks {} and {} would share one {}, as their node has {} ranks and rank {} sees {} GPU{}; start one rank a "
        "GPU",
        taker, world.rank(), gpu.name, node.size(), world.rank(), visible.gpus.size(),
        visible.gpus.size() == 1 ? "" : "s");
  }
  clash = world.first_nonempty(clash);
  return clash.empty() ? GpuChoice{.gpu = gpu} : GpuChoice{.why_not = clash};
}

DType best_shared_precision(const Group& world, bool bf16, bool fp16) {
  std::array<int64_t, 2> shared{bf16 ? 1 : 0, fp16 ? 1 : 0};
  world.all_reduce(shared, Reduce::min);
  return shared[0] == 1 ? DType::bf16 : shared[1] == 1 ? DType::fp16 : DType::fp32;
}

}  // namespace megatrain
