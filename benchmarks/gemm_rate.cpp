// Prints the best GFLOP/s of a large GEMM on this machine, through the back end that training uses.
// Usage: gemm_rate fp32|bf16 cpu|auto

#include <chrono>

#include "core/backend/memory.hpp"
#include "core/cpu/threads.hpp"
#include "core/kernels/layer_kernels.hpp"
#include "core/kernels/parameter_kernels.hpp"
#include "parallel/cores.hpp"
#include "parallel/devices.hpp"
#include "parallel/mpi/session.hpp"

namespace megatrain {
namespace {

/// Zeros would let a chip run cooler, and so faster.
Buffer random_matrix(Backend& backend, DType precision, int64_t rows, int64_t cols) {
  const Buffer values(backend, DType::fp32, rows, cols);
  Buffer matrix(backend, precision, rows, cols);
  launch(backend, Initialize{.output = *values, .distribution = {Distribution::Kind::normal, 1.0F}});
  launch(backend, Convert{*values, *matrix});
  backend.synchronize();
  return matrix;
}

double best_gigaflops(Backend& backend, DType precision) {
  using Clock = std::chrono::steady_clock;
  const int64_t k = backend.device() == Device::cuda ? 8192 : 768;
  const int64_t n = std::max<int64_t>(k, 3072);
  const int64_t m = 8192;
  const Buffer a = random_matrix(backend, precision, m, k);
  const Buffer b = random_matrix(backend, precision, k, n);
  const Buffer c(backend, precision, m, n);
  std::chrono::duration<double> best = std::chrono::hours(1);
  for (const auto end = Clock::now() + std::chrono::seconds(2); Clock::now() < end;) {
    const auto start = Clock::now();
    backend.gemm({.a = *a, .b = *b, .c = *c});
    backend.synchronize();
    best = std::min<std::chrono::duration<double>>(best, Clock::now() - start);
  }
  return 2e-9 * static_cast<double>(m * n * k) / best.count();
}

}  // namespace
}  // namespace megatrain

int main(int argc, char** argv) try {
  using namespace megatrain;
  if (argc != 3) throw Failure("Usage: gemm_rate fp32|bf16 cpu|auto");
  const Session session;
  const ProcessGrid grid(session.world());
  const Threads threads(share_cores(grid.node).threads);
  const Devices devices(grid, std::string_view(argv[2]) == "cpu" ? DeviceChoice::cpu : DeviceChoice::automatic);
  fmt::print("{:.1f}\n",
             best_gigaflops(devices.backend(), std::string_view(argv[1]) == "bf16" ? DType::bf16 : DType::fp32));
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
