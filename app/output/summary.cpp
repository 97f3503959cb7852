#include "app/output/summary.hpp"

#include <fmt/ranges.h>

#include "app/config/idle_keys.hpp"
#include "app/output/progress.hpp"
#include "core/precision_names.hpp"

namespace megatrain {
namespace {

std::string describe_pipeline(const Job& job) {
  const PipelineShape shape = job.config.parallel.pipeline_shape(true);
  std::vector<int64_t> layers;
  for (const Range parts : job.replica.share().cuts())
    layers.push_back(parts.overlap({0, job.config.model.all_layers()}).count);
  const std::string_view schedule = shape.backward == Backward::split ? "zero-bubble"
                                    : shape.chunks > 1                ? "interleaved"
                                                                      : "1f1b";
  return fmt::format("{}, {} a rank; stages of {} layers, and the head", schedule, counted(shape.chunks, "chunk"),
                     fmt::join(layers, " + "));
}

void say_warnings(Log& log, const Job& job) {
  for (const std::string& note : note_idle_keys(job.config, keys_idle_in_job(job.config))) log.say("{}", note);
  job.data.say_idle_keys(log, job.config);
  warn_of_layout(log, job.grid.data.size(), job.config.batch.sequences, job.grid.tensor_spans_nodes);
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

std::string itemize(const MemoryPlan& memory) {
  const int64_t offloaded = memory.activations.host_bytes();
  return fmt::format("weights {}, gradients {}, optimizer {}, activations {}{}", format_bytes(memory.weights),
                     format_bytes(memory.gradients), format_bytes(memory.optimizer),
                     format_bytes(memory.activations.device_bytes()),
                     offloaded > 0 ? fmt::format(", and {} offloaded", format_bytes(offloaded)) : "");
}

std::string describe_layout(const Layout& layout, int64_t ranks) {
  const Place place(layout, 0, static_cast<int>(ranks));
  std::string text = fmt::format("data {} x tensor {}", place.data.size, place.tensor.size);
  if (place.pipeline.size > 1) text += fmt::format(" x pipeline {}", place.pipeline.size);
  text += fmt::format(", ZeRO-{}", layout.zero);
  if (layout.zero > 0 && place.replica.size > 1) text += " over " + counted(place.shard.size, "shard");
  if (layout.recompute != Recompute::none)
    text += layout.recompute == Recompute::full ? ", full recompute" : ", selective recompute";
  return text;
}

std::string describe_model(const Config& config, int64_t parameters) {
  const ModelConfig& model = config.model;
  return fmt::format("{}, {} x {} with {}: {}", config.preset, counted(model.layers, "layer"), model.hidden,
                     counted(model.heads, "head"), counted(parameters, "parameter"));
}

void warn_of_layout(Log& log, int64_t data_ranks, int64_t sequences, bool tensor_spans_nodes) {
  if (data_ranks > sequences) {
    log.say("Warning: there are {} data ranks and only {} in a step, so some ranks idle. Raise batch.sequences.",
            data_ranks, counted(sequences, "sequence"));
  }
  if (tensor_spans_nodes)
    log.say("Warning: a tensor group spans nodes, which is slow. Let parallel.tensor divide the ranks of a node.");
}

void say_summary(Log& log, const Job& job) {
  if (!job.grid.world.is_root()) return;
  const Config& config = job.config;
  const Sampler& train = job.data.train();

  log.say("ranks      {} ({}), {} each", counted(job.grid.world.size(), "rank"),
          describe_layout(config.parallel, job.grid.world.size()), counted(job.cores.threads, "thread"));
  if (job.grid.pipeline.size() > 1) log.say("pipeline   {}", describe_pipeline(job));
  log.say("device     {}, {}; at most {} a rank", job.devices.backend().description(),
          name_of(job.replica.config().precision), format_bytes(job.fullest.total()));
  if (!job.devices.device().reason.empty())
    log.say("           auto chose this device because {}", job.devices.device().reason);
  log.say("memory     {}; micro-batches of up to {}", itemize(job.fullest),
          counted(job.replica.config().micro_tokens, "token"));
  log.say("model      {}", describe_model(config, job.replica.parameter_count()));
  job.data.say_summary(log, config);
  log.say("run        {} of {} ({:.3g} epochs) in {}", counted(config.run.steps, "step"),
          counted(config.batch.sequences, "sequence"),
          static_cast<double>(config.run.steps * config.batch.sequences) / static_cast<double>(train.size()),
          config.run.dir.string());
  say_warnings(log, job);
}

}  // namespace megatrain
