// Prints as JSON the best FLOP/s of a large GEMM and the best bytes/s of memory, through the back end that training
// uses. Usage: machine_rates fp32|bf16 cpu|auto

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

using namespace std::chrono_literals;

/// Zeros would let a chip run cooler, and so faster.
Buffer random_matrix(Backend& backend, DType precision, int64_t rows, int64_t cols) {
  const Buffer values(backend, DType::fp32, rows, cols);
  Buffer matrix(backend, precision, rows, cols);
  launch(backend, Initialize{.output = *values, .distribution = {Distribution::Kind::normal, 1.0F}});
  launch(backend, Convert{*values, *matrix});
  backend.synchronize();
  return matrix;
}

double best_seconds(Backend& backend, std::chrono::milliseconds trying, FunctionRef<void()> work) {
  using Clock = std::chrono::steady_clock;
  std::chrono::duration<double> best = std::chrono::hours(1);
  for (const auto end = Clock::now() + trying; Clock::now() < end;) {
    const auto start = Clock::now();
    work();
    backend.synchronize();
    best = std::min<std::chrono::duration<double>>(best, Clock::now() - start);
  }
  return best.count();
}

double flops_a_second(Backend& backend, DType precision) {
  const int64_t k = backend.device() == Device::cuda ? 8192 : 768;
  const int64_t n = std::max<int64_t>(k, 3072);
  const int64_t m = 8192;
  const Buffer a = random_matrix(backend, precision, m, k);
  const Buffer b = random_matrix(backend, precision, k, n);
  const Buffer c(backend, precision, m, n);
  return 2 * static_cast<double>(m * n * k) /
         best_seconds(backend, 1500ms, [&] { backend.gemm({.a = *a, .b = *b, .c = *c}); });
}

/// Bytes read and written by y += x, on far more than any cache holds.
double bytes_a_second(Backend& backend) {
  const Buffer x = random_matrix(backend, DType::fp32, 8192, 8192);
  const Buffer y = random_matrix(backend, DType::fp32, 8192, 8192);
  return 3 * static_cast<double>(x->bytes()) / best_seconds(backend, 300ms, [&] {
           launch(backend, AddResidual{.branch = *x, .residual = *y, .output = *y});
         });
}

}  // namespace
}  // namespace megatrain

int main(int argc, char** argv) try {
  using namespace megatrain;
  if (argc != 3) throw Failure("Usage: machine_rates fp32|bf16 cpu|auto");
  const Session session;
  const ProcessGrid grid(session.world());
  const Threads threads(share_cores(grid.node).threads);
  const Devices devices(grid, std::string_view(argv[2]) == "cpu" ? DeviceChoice::cpu : DeviceChoice::automatic);
  const DType precision = std::string_view(argv[1]) == "bf16" ? DType::bf16 : DType::fp32;
  fmt::print("{{\"flops\": {:.4g}, \"bytes\": {:.4g}}}\n", flops_a_second(devices.backend(), precision),
             bytes_a_second(devices.backend()));
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
