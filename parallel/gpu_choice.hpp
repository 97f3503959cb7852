#pragma once

#include <optional>

#include "core/cuda/gpu.hpp"
#include "parallel/mpi/group.hpp"

namespace megatrain {

/// Either every rank has a GPU of its own, or none has and all hold the same reason.
struct GpuChoice {
  std::optional<Gpu> gpu{};
  std::string why_not{};
};

/// All ranks call this together, each with what it sees: all of its node's GPUs, or those that a launcher gave it.
GpuChoice choose_gpu(const Group& world, const Group& node, const VisibleGpus& visible);

/// The first of bf16, fp16 and fp32 that every rank accelerates. All ranks call this together.
DType best_shared_precision(const Group& world, bool bf16, bool fp16);

}  // namespace megatrain
