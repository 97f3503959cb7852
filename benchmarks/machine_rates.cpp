// Prints as JSON the best FLOP/s of a large GEMM and the best bytes/s of memory, through the back end that training
// uses. Usage: machine_rates fp32|bf16 cpu|auto

#include "core/cpu/threads.hpp"
#include "parallel/cores.hpp"
#include "parallel/mpi/session.hpp"
#include "parallel/probes/device_speed.hpp"
#include "parallel/rank_device.hpp"

int main(int argc, char** argv) try {
  using namespace megatrain;
  if (argc != 3) throw Failure("Usage: machine_rates fp32|bf16 cpu|auto");
  const Session session;
  const Group node = session.world().node();
  const Threads threads(share_cores(node).threads);
  const RankDevice device(session.world(), node,
                          std::string_view(argv[2]) == "cpu" ? DeviceChoice::cpu : DeviceChoice::automatic);
  const DType precision = std::string_view(argv[1]) == "bf16" ? DType::bf16 : DType::fp32;
  const double flops = measure_peak_flops(*device.backend, precision, 1.5);
  fmt::print("{{\"flops\": {:.4g}, \"bytes\": {:.4g}}}\n", flops, measure_memory_bandwidth(*device.backend, 0.3));
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
