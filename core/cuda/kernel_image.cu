#include "core/cuda/runtime.hpp"

namespace megatrain {
namespace {

/// Compiled for the same architectures as every other kernel.
__global__ void probe() {}

}  // namespace

cudaError_t find_kernel_image() {
  cudaFuncAttributes attributes{};
  return cudaFuncGetAttributes(&attributes, probe);
}

}  // namespace megatrain
