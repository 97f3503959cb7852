#pragma once

#include <array>
#include <string>
#include <vector>

#include "core/tensor.hpp"

namespace megatrain {

/// Tells GPUs apart, whatever numbers each process sees them under.
using GpuUuid = std::array<int32_t, 4>;

struct Gpu {
  int index = 0;  ///< among those that this process sees
  std::string name{};
  GpuUuid uuid{};
  int capability = 0;  ///< 80 for an A100, 90 for an H100
  int64_t bytes = 0;

  /// Whether it has tensor cores for this type.
  bool accelerates(DType precision) const {
    return (precision == DType::bf16 && capability >= 80) || (precision == DType::fp16 && capability >= 70);
  }
};

struct VisibleGpus {
  std::vector<Gpu> gpus{};
  std::string why_none{};
};

/// It takes no memory on any of them, and does not throw.
VisibleGpus find_gpus();

}  // namespace megatrain
