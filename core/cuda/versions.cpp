#include "core/cuda/versions.hpp"

#include <cublasLt.h>
#include <cudnn_graph.h>
#include <nccl.h>

#include "core/cuda/runtime.hpp"
#include "core/cuda/shared_library.hpp"
#include "core/error.hpp"

namespace megatrain {
namespace {

/// `ask` gives 10000 * major + 100 * minor + patch, as all three libraries do.
template <class Function, class Ask>
std::string version_of(std::string_view title, std::string_view name, int major, const char* function, const Ask& ask) {
  try {
    const size_t version = ask(reinterpret_cast<Function*>(SharedLibrary(name, major).symbol(function)));
    return fmt::format("{} {}.{}.{}", title, version / 10000, version / 100 % 100, version % 100);
  } catch (const Failure&) {
    return fmt::format("no {}", title);
  }
}

}  // namespace

std::string gpu_library_versions() {
  int driver = 0;
  check_cuda(cudaDriverGetVersion(&driver), "cudaDriverGetVersion");
  const auto returned = [](auto* get) { return get(); };
  const auto written = [](auto* get) {
    int version = 0;
    return static_cast<size_t>(get(&version) == ncclSuccess ? version : 0);
  };
  return fmt::format("driver for CUDA {}.{}, runtime {}.{}, {}, {}, {}", driver / 1000, driver % 1000 / 10,
                     CUDART_VERSION / 1000, CUDART_VERSION % 1000 / 10,
                     version_of<decltype(cublasLtGetVersion)>("cuBLASLt", "cublasLt", CUBLAS_VER_MAJOR,
                                                              "cublasLtGetVersion", returned),
                     version_of<decltype(cudnnGetVersion)>("cuDNN", "cudnn", CUDNN_MAJOR, "cudnnGetVersion", returned),
                     version_of<decltype(ncclGetVersion)>("NCCL", "nccl", NCCL_MAJOR, "ncclGetVersion", written));
}

}  // namespace megatrain
