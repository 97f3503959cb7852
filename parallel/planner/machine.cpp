#include "parallel/planner/machine.hpp"

#include <cmath>

namespace megatrain {

Machine::Speed Machine::Speed::times(double devices) const {
  Speed speed = *this;
  speed.peak_flops *= devices;
  for (double& rate : speed.rates) rate *= devices;
  speed.rates[Rates::launches] = rates[Rates::launches];
  return speed;
}

Allocation::Allocation(Machine whole, int64_t rank_count) : machine(std::move(whole)), ranks(rank_count) {
  const bool spreads = machine.nodes > 0 && !machine.has_gpus;
  ranks_per_node = spreads ? ceil_div(ranks, machine.nodes) : std::min(ranks, machine.devices_per_node);
  memory_a_rank = std::llround(machine.memory) / (machine.has_gpus ? 1 : ranks_per_node);
  if (machine.has_gpus) return;
  const double share = static_cast<double>(machine.devices_per_node) / static_cast<double>(ranks_per_node);
  devices_a_rank = share < 1 ? share : std::floor(share);
  if (machine.most_threads > 0) devices_a_rank = std::min(devices_a_rank, static_cast<double>(machine.most_threads));
}

Machine::Speed Allocation::speed_of_rank(DType precision) const {
  return machine.speeds.at(precision).times(devices_a_rank);
}

Machine::Link Allocation::link(RankSet group, bool on_all_adapters) const {
  // Groups lie side by side in blocks of this many ranks.
  const int64_t block = group.size * group.stride;
  const auto stays_within = [&](int64_t unit) { return unit % block == 0 || ranks <= unit; };
  const bool has_islands = machine.island_ranks > 0 && (nodes() == 1 || ranks_per_node % machine.island_ranks == 0);
  if (has_islands && stays_within(machine.island_ranks)) return {machine.island_bandwidth, machine.node.latency};
  if (stays_within(ranks_per_node)) return machine.node;

  const int64_t leaving = std::min(group.stride * (block % ranks_per_node == 0 ? 1 : 2), ranks_per_node);
  const double adapters = static_cast<double>(machine.adapters) / static_cast<double>(leaving);
  const double bandwidth = machine.adapter.bandwidth * (on_all_adapters ? adapters : std::min(adapters, 1.0));
  const double crossing = std::min(static_cast<double>(group.stride) / static_cast<double>(ranks_per_node), 1.0);
  return {std::min(bandwidth, machine.node.bandwidth),
          std::lerp(machine.node.latency, machine.adapter.latency, on_all_adapters ? crossing : 1.0)};
}

TransferTime Allocation::hop(RankSet group) const {
  if (group.size == 1) return {};
  const auto [bandwidth, latency] = link(group, false);
  return {latency, 1 / bandwidth};
}

TransferTime Allocation::gather(RankSet group) const {
  const auto [bandwidth, latency] = link(group, true);
  const auto hops = static_cast<double>(group.size - 1);
  return {hops * latency, hops / static_cast<double>(group.size) / bandwidth};
}

/// Libraries turn from a ring to a tree where that is sooner.
TransferTime Allocation::all_reduce(RankSet group) const {
  return {2 * std::log2(static_cast<double>(group.size)) * hop(group).latency, 2 * gather(group).a_byte};
}

}  // namespace megatrain
