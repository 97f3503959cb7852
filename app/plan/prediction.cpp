#include "app/plan/prediction.hpp"

#include "app/plan/workloads.hpp"
#include "parallel/probes/device_speed.hpp"

namespace megatrain {

double peak_flops(const Job& job) {
  const DType precision = job.replica.config().precision;
  const Group& world = job.grid.world;
  if (knows_peak(job.launch(), job.config)) {
    const Allocation allocation(nominal_machine(job.launch(), job.config), world.size());
    if (allocation.machine.speeds.contains(precision)) return allocation.speed_of_rank(precision).peak_flops;
  }
  double peak = 0;
  if (world.is_root())
    peak = measure_peak_flops(job.devices.backend(), precision, 0.01) * std::min(job.cores.share, 1.0);
  world.broadcast(peak);
  return peak;
}

double predicted_step_seconds(const Job& job) {
  const Config& config = job.config;
  const std::array precisions{job.replica.config().precision};
  const Machine machine =
      config.machine.empty() ? measured_machine(job.launch(), precisions, 0.4) : nominal_machine(job.launch(), config);
  double seconds = 0;
  job.grid.world.on_root([&] {
    seconds = make_planner(config, job.data, machine, job.grid.world.size()).predict(config.parallel).step.total();
  });
  job.grid.world.broadcast(seconds);
  return seconds;
}

}  // namespace megatrain
