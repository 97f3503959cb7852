#pragma once

#include "app/plan/this_machine.hpp"
#include "app/run/run_data.hpp"
#include "core/cpu/threads.hpp"
#include "parallel/replica.hpp"

namespace megatrain {

/// One launch of a run: its ranks, hardware, data and model. Building it resolves the keys that depend on those.
struct Job : Immovable {
  /// `before_model` sees every member but `devices` and `replica`, and may throw to spare their making.
  Job(
      const Group& ranks, Config given, bool training, Log& log,
      FunctionRef<void(const Job&)> before_model = [](const Job&) {});

  Launch launch() const { return {world, node, cores, device}; }

  const Group& world;
  Config config;
  Group node;
  CoreShare cores;
  Threads threads;
  RankDevice device;
  RunData data;
  ProcessGrid grid;  ///< an automatic layout depends on all of the above
  ReplicaConfig settings;
  MemoryPlan memory;   ///< this rank's
  MemoryPlan fullest;  ///< that of the rank that needs the most
  Devices devices;
  Replica replica;
};

/// The message for a lack of memory: the sizes, and the keys that would help.
std::string explain_memory(const Job& job, std::string_view cause);

}  // namespace megatrain
