#pragma once

#include <map>
#include <string>

#include "parallel/planner/effort.hpp"

namespace megatrain {

/// What the planner knows of a computer. A device is a GPU, or a CPU's core. Units are bytes and seconds.
struct Machine {
  struct Speed {
    double peak_flops = 0;  ///< what MFU is a share of
    Rates rates{};

    /// Of so many times the devices, which launch no sooner.
    Speed times(double devices) const;
  };
  /// Bandwidth is what one rank sends while it receives as much. Latency is that of one hop.
  struct Link {
    double bandwidth = 0, latency = 0;
  };

  std::string name;
  bool has_gpus = false;
  DType precision = DType::fp32;  ///< what run.precision = "auto" comes to
  int64_t devices_per_node = 1;
  int64_t nodes = 0;         ///< that ranks spread over; 0 is as many as give each rank one device
  int64_t most_threads = 0;  ///< of a rank; 0 is no limit
  double memory = 0;         ///< of a GPU, or of a node of CPUs
  double host_memory = 0;    ///< of a node of GPUs
  double reserved = 0;       ///< what a rank's program and libraries take of it

  std::map<DType, Speed> speeds;  ///< of one device, in each precision that it can compute in

  double overlap = 0;         ///< the share of a transfer's time in which the device computes on
  double host_bandwidth = 0;  ///< to where activations are offloaded
  int64_t island_ranks = 0;   ///< consecutive ones with a faster link than the node's; 0 if there are none
  double island_bandwidth = 0;
  Link node, adapter;
  int64_t adapters = 1;  ///< of a node
};

/// Seconds for a transfer of some bytes.
struct TransferTime {
  double latency = 0, a_byte = 0;

  double operator()(double bytes, double transfers = 1) const { return transfers * latency + bytes * a_byte; }
};

/// Ranks `stride` apart. All such groups talk at once.
struct RankSet {
  int64_t size = 1, stride = 1;
};

/// Some ranks of a machine, which fill one node before the next.
struct Allocation {
  Allocation(Machine whole, int64_t rank_count);

  Machine machine;
  int64_t ranks, ranks_per_node;
  double devices_a_rank = 1;  ///< under 1 where ranks share cores
  int64_t memory_a_rank;

  /// For what a GPU offloads.
  double host_memory_a_rank() const { return std::max(machine.host_memory / static_cast<double>(ranks_per_node), 1.0); }
  int64_t nodes() const { return ceil_div(ranks, ranks_per_node); }
  Machine::Speed speed_of_rank(DType precision) const;

  /// From each rank to the next.
  TransferTime hop(RankSet group) const;
  /// A reduce-scatter or an all-gather, by the bytes of the whole.
  TransferTime gather(RankSet group) const;
  TransferTime all_reduce(RankSet group) const;

 private:
  /// The slowest link of a group's ring.
  Machine::Link link(RankSet group, bool on_all_adapters) const;
};

}  // namespace megatrain
