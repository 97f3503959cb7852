#pragma once

#include "app/run/run_data.hpp"
#include "core/cpu/threads.hpp"
#include "parallel/cores.hpp"
#include "parallel/replica.hpp"

namespace megatrain {

/// One launch of a run: its ranks, hardware, data and model. Building it resolves the keys that depend on those.
struct Job : Immovable {
  /// `before_model` sees every member but `replica`, and may throw to spare its memory.
  Job(
      const Group& world, Config settings, bool training, Log& log,
      FunctionRef<void(const Job&)> before_model = [](const Job&) {});

  Config config;
  ProcessGrid grid;
  CoreShare cores;
  Threads threads;
  Devices devices;
  RunData data;
  MemoryPlan memory;   ///< this rank's
  MemoryPlan fullest;  ///< that of the rank that needs the most
  Replica replica;
};

/// Such as "weights 1.0 GiB, gradients 2.0 GiB, ...".
std::string itemize(const MemoryPlan& memory);

/// The message for a lack of memory: the sizes, and the keys that would help.
std::string explain_memory(const Job& job, std::string_view cause);

}  // namespace megatrain
