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
  return {.model = config.model,
          .layout = config.parallel,
          .precision = config.run.precision.value_or(job.devices.best_precision()),
          .training = training,
          .seed = {static_cast<uint64_t>(config.run.seed)},
          .micro_tokens = std::min(micro_tokens, config.batch.sequences * job.data.longest_sample()),
          .longest = job.data.longest_segment(),
          .most_samples = config.batch.sequences,
          .optimizer = config.optimizer,
          .loss = config.loss};
}

MemoryPlan plan_for(const Job& job, int64_t micro_tokens, bool training) {
  return plan_memory(job.devices.backend(), replica_config(job, micro_tokens, training), job.grid.place);
}

/// About a data rank's tokens in a step, judged by the run's first samples.
int64_t tokens_a_data_rank(const Job& job) {
  constexpr int64_t judged = 256;
  int64_t tokens = 0;
  job.grid.world.on_root([&] {
    for (int64_t i = 0; i < judged; ++i) tokens += job.data.train().lengths(i).tokens();
  });
  job.grid.world.broadcast(tokens);
  return ceil_div(tokens, judged) * ceil_div(job.config.batch.sequences, job.grid.data.size());
}

/// It depends on the kind of device and a GPU's total memory, and never on what is free, so that runs repeat.
int64_t default_micro_tokens(const Job& job, bool training) {
  const int64_t longest = job.data.longest_sample();
  const bool on_gpu = job.devices.chosen() == DeviceChoice::cuda;
  int64_t tokens = on_gpu ? 32768 : 2048;
  if (const int stages = job.grid.pipeline.size(); stages > 1 && training)
    tokens = std::min(tokens, ceil_div(tokens_a_data_rank(job), 8 * stages));  // idle for under an eighth of its work
  const int64_t budget = job.devices.backend().capacity() / 100 * 85;          // the libraries need the rest
  while (on_gpu && tokens > longest && plan_for(job, tokens, training).total() > budget) tokens /= 2;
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
  return plan_for(job, micro_tokens, training);
}

MemoryPlan fullest_of(const Group& world, MemoryPlan memory) {
  const bool fullest = memory.total() == world.all_reduce(memory.total(), Reduce::max);
  world.broadcast(memory, static_cast<int>(world.all_reduce(fullest ? world.rank() : world.size(), Reduce::min)));
  return memory;
}

Replica make_replica(const Job& job, bool training, FunctionRef<void(const Job&)> before_model) {
  before_model(job);
  job.grid.world.together([&] {
    const int64_t capacity = job.devices.backend().capacity();
    const int64_t offloaded = job.devices.chosen() == DeviceChoice::cpu ? job.memory.activations.host_bytes() : 0;
    if (job.memory.total() + offloaded > capacity)
      throw InputError("{}", explain_memory(job, fmt::format("a rank has {}", format_bytes(capacity))));
  });
  try {
    return {job.devices, replica_config(job, job.config.batch.micro_tokens, training), job.memory};
  } catch (const OutOfMemory& error) {
    throw OutOfMemory("{}", explain_memory(job, error.what()));
  }
}

}  // namespace

Job::Job(const Group& world, Config settings, bool training, Log& log, FunctionRef<void(const Job&)> before_model)
    : config(std::move(settings)),
      grid(make_grid(world, config)),
      cores(share_cores(grid.node)),
      threads(cores.threads),
      devices(grid, config.run.device, [&log](const std::string& note) { log.say("{}", note); }),
      data(world, config, log),
      memory(resolve_and_plan(*this, training)),
      fullest(fullest_of(world, memory)),
      replica(make_replica(*this, training, before_model)) {}

std::string itemize(const MemoryPlan& memory) {
  const int64_t offloaded = memory.activations.host_bytes();
  return fmt::format("weights {}, gradients {}, optimizer {}, activations {}{}", format_bytes(memory.weights),
                     format_bytes(memory.gradients), format_bytes(memory.optimizer),
                     format_bytes(memory.activations.device_bytes()),
                     offloaded > 0 ? fmt::format(", and {} offloaded", format_bytes(offloaded)) : "");
}

std::string explain_memory(const Job& job, std::string_view cause) {
  const Layout& layout = job.config.parallel;
  return fmt::format(
      "Out of memory: {}. The fullest rank needs {}: {}.\n"
      "Activations fall with a lower batch.micro_tokens (now {}) or data.seq_len, and with parallel.recompute. The "
      "rest "
      "falls with more ranks, under a higher parallel.zero (now {}), parallel.tensor ({}) or parallel.pipeline ({}).",
      cause, format_bytes(job.fullest.total()), itemize(job.fullest), job.config.batch.micro_tokens, layout.zero,
      layout.tensor, layout.pipeline);
}

}  // namespace megatrain
