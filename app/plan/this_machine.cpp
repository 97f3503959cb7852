#include "app/plan/this_machine.hpp"

#include <cmath>

#include "app/plan/machine_file.hpp"
#include "parallel/host_memory.hpp"
#include "parallel/probes/device_speed.hpp"
#include "parallel/probes/link_speed.hpp"
#include "parallel/probes/tally.hpp"

namespace megatrain {
namespace {

/// The built-in machine that has rank 0's GPU, or nothing.
std::string machine_with_gpu(const Launch& launch) {
  std::string gpu = launch.device.is_gpu() ? launch.device.backend->description() : "";
  launch.world.broadcast(gpu);
  for (const auto& [model, machine] :
       {std::pair{"V100", "summit"}, {"A100", "dgx-a100"}, {"H100", "dgx-h100"}, {"H200", "dgx-h100"}}) {
    if (gpu.find(model) != std::string::npos) return machine;
  }
  return "";
}

std::optional<Machine> named_machine(const Launch& launch, const Config& config) {
  if (config.machine.empty()) return {};
  const Machine machine = load_machine(launch.world, config);
  return machine.has_gpus == launch.device.is_gpu() ? std::optional(machine) : std::nullopt;
}

Machine nearest_machine(const Launch& launch) {
  if (!launch.device.is_gpu()) return built_in_machine("cpu");
  const std::string same = machine_with_gpu(launch);
  return built_in_machine(!same.empty() ? same : launch.device.best_precision == DType::bf16 ? "dgx-a100" : "summit");
}

void measure_links(const Launch& launch, Machine& machine) {
  const ProcessGrid grid(launch.world);
  const Devices devices(grid, launch.device);
  const auto measure = [&](const Group& group, Machine::Link& link) {
    const std::optional<LinkSpeed> speed = measure_link(devices, group);
    // A ring is as fast as its slowest link.
    const Spread bandwidth =
        spread(launch.world, speed ? std::optional(std::lround(speed->slower_link)) : std::nullopt, "");
    const Spread nanoseconds =
        spread(launch.world, speed ? std::optional(std::lround(1e9 * speed->latency)) : std::nullopt, "");
    if (bandwidth.count > 0)
      link = {static_cast<double>(bandwidth.least), 1e-9 * static_cast<double>(std::max<int64_t>(nanoseconds.mean, 1))};
    return bandwidth.count > 0;
  };
  if (measure(grid.node, machine.node)) machine.island_ranks = 0;
  if (measure(grid.world.split(grid.node.rank()), machine.adapter))  // with all of a node's ranks sending
    machine.adapters = launch.world.all_reduce(launch.node.size(), Reduce::max);
}

}  // namespace

Machine nominal_machine(const Launch& launch, const Config& config) {
  const auto& [world, node, cores, device] = launch;
  std::optional<Machine> chosen = named_machine(launch, config);
  Machine machine = chosen ? *chosen : nearest_machine(launch);
  machine.precision = device.best_precision;
  for (const DType precision : {DType::fp32, DType::fp16, device.best_precision})
    machine.speeds.try_emplace(precision, machine.speeds.begin()->second);
  const int64_t ranks_per_node = world.all_reduce(node.size(), Reduce::max);
  machine.memory = static_cast<double>(
      world.all_reduce(device.is_gpu() ? device.backend->capacity() : host_memory_bytes(), Reduce::min));
  if (device.is_gpu()) {
    machine.host_memory = static_cast<double>(world.all_reduce(host_memory_bytes(), Reduce::min));
    // A launch on one node may have only some of its GPUs.
    if (world.size() > ranks_per_node || ranks_per_node > machine.devices_per_node)
      machine.devices_per_node = ranks_per_node;
    return machine;
  }
  machine.nodes = ceil_div(world.size(), ranks_per_node);
  machine.devices_per_node = world.all_reduce(std::max(std::lround(cores.share * node.size()), 1L), Reduce::min);
  machine.most_threads = world.all_reduce(cores.threads + 1 <= cores.share ? cores.threads : 0, Reduce::min);
  return machine;
}

Machine measured_machine(const Launch& launch, std::span<const DType> precisions, double seconds) {
  Machine machine = nominal_machine(launch);
  machine.name = "this machine";
  Backend& backend = *launch.device.backend;
  const double devices = launch.device.is_gpu() ? 1 : std::min<double>(launch.cores.threads, launch.cores.share);
  const bool has_peak = knows_peak(launch);
  for (const DType precision : precisions) {
    if (!machine.speeds.contains(precision)) continue;
    launch.world.all_reduce(0);  // all ranks share the memory's bandwidth, as in training
    Machine::Speed speed = measure_speed(backend, precision, seconds).times(1 / devices);
    launch.world.broadcast(speed);
    if (has_peak) speed.peak_flops = machine.speeds[precision].peak_flops;
    machine.speeds[precision] = speed;
  }
  machine.host_bandwidth = measure_host_bandwidth(backend);
  launch.world.broadcast(machine.host_bandwidth);
  measure_links(launch, machine);
  return machine;
}

bool knows_peak(const Launch& launch, const Config& config) {
  return named_machine(launch, config) || !machine_with_gpu(launch).empty();
}

}  // namespace megatrain
