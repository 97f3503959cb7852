#pragma once

#include <cstdlib>
#include <memory>
#include <ostream>
#include <string_view>
#include <vector>

#include "core/cpu/cpu_backend.hpp"
#include "core/cpu/guarded_backend.hpp"
#include "core/cuda/cuda_backend.hpp"
#include "core/error.hpp"

namespace megatrain::test {

struct TestDevice {
  std::string_view name;
  std::unique_ptr<Backend> (*make)();

  friend std::ostream& operator<<(std::ostream& out, const TestDevice& device) { return out << device.name; }
};

constexpr TestDevice cpu{"cpu", [] { return make_cpu_backend(); }};
constexpr TestDevice guarded{"guarded", [] { return make_guarded_backend(); }};
#if MEGATRAIN_WITH_CUDA
constexpr TestDevice cuda{"cuda", [] { return make_cuda_backend(find_gpus().gpus.at(0)); }};
#endif

/// The back ends whose memory MPI can reach, and that any number of ranks can share.
inline std::vector<TestDevice> host_devices() { return {cpu, guarded}; }

/// Every back end present, or the one that MEGATRAIN_TEST_DEVICE names, which then must be present.
/// Tests over these have the tag [device], and reach their memory only through copies.
inline std::vector<TestDevice> devices() {
  std::vector<TestDevice> present = host_devices();
#if MEGATRAIN_WITH_CUDA
  if (!find_gpus().gpus.empty()) present.push_back(cuda);
#endif
  if (const char* wanted = std::getenv("MEGATRAIN_TEST_DEVICE")) {
    std::erase_if(present, [&](const TestDevice& device) { return device.name != wanted; });
    if (present.empty()) throw Failure("MEGATRAIN_TEST_DEVICE names {}, which is not present", wanted);
  }
  return present;
}

}  // namespace megatrain::test
