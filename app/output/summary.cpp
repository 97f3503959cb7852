#include "app/output/summary.hpp"

#include "app/output/progress.hpp"

namespace megatrain {
namespace {

std::string_view name_of(DType precision) {
  return precision == DType::bf16 ? "bf16" : precision == DType::fp16 ? "fp16" : "fp32";
}

void say_warnings(Log& log, const Job& job) {
  const int data_ranks = job.grid.data.size();
  if (data_ranks > job.config.batch.sequences) {
    log.say("Warning: there are {} data ranks and only {} in a step, so some ranks idle. Raise batch.sequences.",
            data_ranks, counted(job.config.batch.sequences, "sequence"));
  }
  if (job.grid.node.size() % job.grid.tensor.size() != 0)
    log.say("Warning: a tensor group spans nodes, which is slow.");
  if (job.cores.idle_cores > 0 && job.devices.chosen() == DeviceChoice::cpu) {
    log.say("Note: the launcher left {} of this node unused. With mpirun, --bind-to none uses them all.",
            counted(job.cores.idle_cores, "core"));
  }
}

}  // namespace

std::string format_bytes(int64_t bytes) {
  const double mebibytes = static_cast<double>(bytes) / (1 << 20);
  return mebibytes < 1024 ? fmt::format("{:.1f} MiB", mebibytes) : fmt::format("{:.1f} GiB", mebibytes / 1024);
}

void say_summary(Log& log, const Job& job) {
  if (!job.grid.world.is_root()) return;
  const Config& config = job.config;
  const ModelConfig& model = config.model;
  const Sampler& train = job.data.train();

  log.say("ranks      {} (data {} x tensor {}, ZeRO-{}), {} each", counted(job.grid.world.size(), "rank"),
          job.grid.data.size(), job.grid.tensor.size(), config.parallel.zero, counted(job.cores.threads, "thread"));
  log.say("device     {}, {}; at most {} a rank", job.devices.backend().description(),
          name_of(job.replica.config().state.precision), format_bytes(job.memory.total()));
  if (!job.devices.reason().empty()) log.say("           auto chose this device because {}", job.devices.reason());
  log.say("model      {}, {} x {} with {}: {}", config.preset, counted(model.layers, "layer"), model.hidden,
          counted(model.heads, "head"), counted(job.replica.parameter_count(), "parameter"));
  job.data.say_summary(log, config);
  log.say("run        {} of {} ({:.3g} epochs) in {}", counted(config.run.steps, "step"),
          counted(config.batch.sequences, "sequence"),
          static_cast<double>(config.run.steps * config.batch.sequences) / static_cast<double>(train.size()),
          config.run.dir.string());
  say_warnings(log, job);
}

}  // namespace megatrain
