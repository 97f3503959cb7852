#include "core/cuda/gpu.hpp"

#include <bit>

#include "core/cuda/runtime.hpp"
#include "core/error.hpp"

namespace megatrain {
namespace {

VisibleGpus ask_driver() {
  int driver = 0;
  check_cuda(cudaDriverGetVersion(&driver), "cudaDriverGetVersion");
  if (driver == 0) return {.why_none = "no NVIDIA driver is installed"};

  int count = 0;
  const cudaError_t status = cudaGetDeviceCount(&count);
  if (status == cudaErrorInsufficientDriver) {
    return {.why_none = fmt::format("the NVIDIA driver is for CUDA {} and this program is built with CUDA {}",
                                    driver / 1000, CUDART_VERSION / 1000)};
  }
  if (status != cudaErrorNoDevice) check_cuda(status, "cudaGetDeviceCount");
  if (count == 0) return {.why_none = "no GPU is visible"};

  VisibleGpus visible;
  for (int index = 0; index < count; ++index) {
    cudaDeviceProp properties{};
    check_cuda(cudaGetDeviceProperties(&properties, index), "cudaGetDeviceProperties");
    visible.gpus.push_back({.index = index,
                            .name = properties.name,
                            .uuid = std::bit_cast<GpuUuid>(properties.uuid),
                            .capability = 10 * properties.major + properties.minor,
                            .bytes = static_cast<int64_t>(properties.totalGlobalMem)});
  }
  return visible;
}

}  // namespace

VisibleGpus find_gpus() {
  try {
    return ask_driver();
  } catch (const Failure& error) {  // a broken driver must not keep the CPU from training
    return {.why_none = error.what()};
  }
}

}  // namespace megatrain
