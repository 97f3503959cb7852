#include "app/run/job.hpp"

#include "app/config/resolve.hpp"
#include "app/output/summary.hpp"

namespace megatrain {
namespace {

ProcessGrid make_grid(const Group& world, const Config& config) {
  require_layout(config, world.size());
  return ProcessGrid(world, config.parallel);
}

ReplicaConfig replica_config(const Job& job, int64_t micro_tokens, bool training) {
  const Config& config = job.config;
  const int64_t longest = job.data.longest_sample();
  return {.model = config.model,
          .state = {config.run.precision.value_or(job.devices.best_precision()), static_cast<int>(config.parallel.zero),
                    training},
          .seed = {static_cast<uint64_t>(config.run.seed)},
          .micro_tokens = std::min(micro_tokens, config.batch.sequences * longest),
          .longest = job.data.longest_segment(),
          .optimizer = config.optimizer,
          .loss = config.loss};
}

/// It depends on the kind of device and a GPU's total memory, and never on what is free, so that runs repeat.
int64_t default_micro_tokens(const Job& job, bool training) {
  const int64_t longest = job.data.longest_sample();
  if (job.devices.chosen() == DeviceChoice::cpu) return std::max<int64_t>(2048, longest);
  const int64_t budget = job.devices.backend().capacity() / 100 * 85;  // the libraries need the rest
  int64_t tokens = 32768;
  while (tokens > longest && plan_memory(job.devices, replica_config(job, tokens, training)).total() > budget)
    tokens /= 2;
  return job.grid.world.all_reduce(std::max(tokens, longest), Reduce::min);
}

MemoryPlan resolve_and_plan(Job& job, bool training) {
  Config& config = job.config;
  config.run.device = job.devices.chosen();
  config.run.precision = config.run.precision.value_or(job.devices.best_precision());
  int64_t& micro_tokens = config.batch.micro_tokens;
  if (micro_tokens == 0) micro_tokens = default_micro_tokens(job, training);
  if (micro_tokens < job.data.longest_sample()) {
    throw InputError(
        "{}: batch.micro_tokens = {} cannot hold the longest sample, of {} tokens. Raise it, or lower data.seq_len.",
        config.where("batch.micro_tokens"), micro_tokens, job.data.longest_sample());
  }
  return plan_memory(job.devices, replica_config(job, micro_tokens, training));
}

Replica make_replica(const Job& job, bool training) {
  job.grid.world.together([&] {
    const int64_t capacity = job.devices.backend().capacity();
    if (job.memory.total() > capacity)
      throw InputError("{}", explain_memory(job, fmt::format("a rank has {}", format_bytes(capacity))));
  });
  try {
    return {job.devices, replica_config(job, job.config.batch.micro_tokens, training), job.memory};
  } catch (const OutOfMemory& error) {
    throw OutOfMemory("{}", explain_memory(job, error.what()));
  }
}

}  // namespace

Job::Job(const Group& world, Config settings, bool training, Log& log)
    : config(std::move(settings)),
      grid(make_grid(world, config)),
      cores(share_cores(grid.node)),
      threads(cores.threads),
      devices(grid, config.run.device, [&log](const std::string& note) { log.say("{}", note); }),
      data(world, config, log),
      memory(resolve_and_plan(*this, training)),
      replica(make_replica(*this, training)) {}

std::string explain_memory(const Job& job, std::string_view cause) {
  const MemoryPlan& memory = job.memory;
  return fmt::format(
      "Out of memory: {}. A rank needs {}: weights {}, gradients {}, optimizer {}, activations {}.\n"
      "Activations fall with batch.micro_tokens (now {}) and data.seq_len, the optimizer with more ranks under "
      "parallel.zero = 1, and all of them with parallel.tensor (now {}).",
      cause, format_bytes(memory.total()), format_bytes(memory.weights), format_bytes(memory.gradients),
      format_bytes(memory.optimizer), format_bytes(memory.activations), job.config.batch.micro_tokens,
      job.config.parallel.tensor);
}

}  // namespace megatrain
