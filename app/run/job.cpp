#include "app/run/job.hpp"

#include "app/config/resolve.hpp"
#include "app/output/progress.hpp"
#include "app/output/summary.hpp"
#include "app/plan/workloads.hpp"
#include "parallel/host_memory.hpp"

namespace megatrain {
namespace {

Config with_sound_layout(Config config, const Group& world) {
  if (!config.auto_layout) require_layout(config, world.size());
  return config;
}

void choose_layout(Job& job, const Machine& machine, Log& log) {
  Config& config = job.config;
  const auto given = layout_settings(config.parallel);
  job.world.on_root(
      [&] { config.parallel = make_planner(config, job.data, machine, job.world.size()).best_or_leanest(); });
  job.world.broadcast(config.parallel);
  const auto chosen = layout_settings(config.parallel);
  for (size_t i = 0; i < given.size(); ++i) {
    const std::string key = "parallel." + given[i].first;
    if (config.given(key) && given[i] != chosen[i])
      log.say("Note: the automatic layout replaces {} = {} with {}.", key, given[i].second, chosen[i].second);
  }
}

const Layout& resolve_layout(Job& job, bool training, Log& log) {
  Config& config = job.config;
  job.cores.threads = thread_count();  // a scaling study has started them for a larger job
  config.run.device = job.device.is_gpu() ? DeviceChoice::cuda : DeviceChoice::cpu;
  config.run.precision = config.run.precision.value_or(job.device.best_precision);
  require_micro_tokens(config, job.data.longest_sample());
  if (config.auto_layout || (training && !config.machine.empty())) {
    const Machine machine = nominal_machine(job.launch(), config);
    if (config.auto_layout) choose_layout(job, machine, log);
  }
  return config.parallel;
}

ReplicaConfig resolve_replica(Job& job, bool training) {
  Config& config = job.config;
  const Layout& layout = config.parallel;
  const int ranks = job.world.size();
  Workload workload = describe_workload(config, job.data, config.run.precision.value_or(DType::fp32), training);
  if (layout.pipeline > 1 && config.batch.micro_tokens == 0) {
    job.world.on_root([&] { workload.mean_tokens = first_samples(job.data.train()).mean_tokens; });
    job.world.broadcast(workload.mean_tokens);
  }
  const int64_t gpu_bytes = job.device.is_gpu() ? job.device.backend->capacity() : 0;
  const int64_t tokens = workload.micro_tokens(layout, ranks, gpu_bytes, [&](int64_t tried, int64_t budget) {
    return plan_memory(workload.on(layout, ranks, tried), job.grid.place).total() > budget;
  });
  config.batch.micro_tokens = job.world.all_reduce(tokens, Reduce::min);
  return workload.on(layout, ranks, config.batch.micro_tokens);
}

MemoryPlan fullest_of(const Group& world, MemoryPlan memory) {
  const bool fullest = memory.total() == world.all_reduce(memory.total(), Reduce::max);
  world.broadcast(memory, static_cast<int>(world.all_reduce(fullest ? world.rank() : world.size(), Reduce::min)));
  return memory;
}

/// What would fit, as a sentence.
std::string suggest_layout(const Job& job) {
  const Machine machine = nominal_machine(job.launch(), job.config);
  Config config = job.config;
  if (!config.given("batch.micro_tokens")) config.batch.micro_tokens = 0;
  std::string text;
  job.world.on_root([&] {
    const std::vector<Prediction> best = make_planner(config, job.data, machine, job.world.size()).best(1);
    text = best.empty() ? fmt::format("No layout fits {}. `megatrain plan --ranks N` tries other counts.",
                                      counted(job.world.size(), "rank"))
                        : fmt::format("This layout fits, in {}: {}", format_bytes(best[0].memory_bytes),
                                      as_overrides(best[0].layout, config));
  });
  job.world.broadcast(text);
  return text;
}

void require_room(const Job& job) {
  const bool on_gpu = job.device.is_gpu();
  const int64_t host = host_memory_bytes() / job.node.size(), gpu = job.device.backend->capacity();
  std::string cause;
  if (job.memory.activations.host_bytes() + (on_gpu ? 0 : job.memory.total()) > host)
    cause = fmt::format("a rank has {}{}", format_bytes(host), on_gpu ? " on its host" : "");
  if (on_gpu && job.memory.total() > gpu) cause = fmt::format("a rank has {}", format_bytes(gpu));
  cause = job.world.first_nonempty(cause);
  if (cause.empty()) return;
  throw InputError("{}{}", explain_memory(job, cause), job.settings.training ? '\n' + suggest_layout(job) : "");
}

/// A refusal comes first: NCCL takes long to start, and a GPU that has peers frees nothing as an exception passes.
Devices connect_devices(const Job& job, FunctionRef<void(const Job&)> before_model) {
  before_model(job);
  require_room(job);
  return {job.grid, job.device};
}

Replica make_replica(const Job& job) {
  try {
    return {job.devices, job.settings, job.memory};
  } catch (const OutOfMemory& error) {
    throw OutOfMemory("{}", explain_memory(job, error.what()));
  }
}

}  // namespace

Job::Job(const Group& ranks, Config given, bool training, Log& log, FunctionRef<void(const Job&)> before_model)
    : world(ranks),
      config(with_sound_layout(std::move(given), world)),
      node(world.node()),
      cores(share_cores(node)),
      threads(cores.threads),
      device(world, node, config.run.device, [&log](const std::string& note) { log.say("{}", note); }),
      data(world, config, log),
      grid(world, resolve_layout(*this, training, log)),
      settings(resolve_replica(*this, training)),
      memory(plan_memory(settings, grid.place)),
      fullest(fullest_of(world, memory)),
      devices(connect_devices(*this, before_model)),
      replica(make_replica(*this)) {}

std::string explain_memory(const Job& job, std::string_view cause) {
  const Layout& layout = job.config.parallel;
  return fmt::format(
      "Out of memory: {}. The fullest rank needs {}: {}.\n"
      "Activations fall with a lower batch.micro_tokens (now {}) or data.seq_len, and with parallel.recompute. "
      "The rest falls with more ranks, under a higher parallel.zero (now {}), parallel.tensor ({}) or "
      "parallel.pipeline ({}).",
      cause, format_bytes(job.fullest.total()), itemize(job.fullest), job.config.batch.micro_tokens, layout.zero,
      layout.tensor, layout.pipeline);
}

}  // namespace megatrain
