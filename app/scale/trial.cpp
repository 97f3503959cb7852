#include "app/scale/trial.hpp"

#include "app/config/resolve.hpp"
#include "app/output/progress.hpp"
#include "app/output/summary.hpp"
#include "app/plan/prediction.hpp"
#include "app/run/trainer.hpp"

namespace megatrain {
namespace {

void time_steps(Job& job, const ScaleOptions& options, JobWatch& watch, Trial& trial) {
  const double peak = peak_flops(job);
  resolve_length(job.config, job.data.train().size(), {});
  Trainer trainer(job);
  trainer.initialize();
  trainer.start({});
  const double weight = 1 / static_cast<double>(options.steps);
  double flops = 0;
  for (int64_t step = 1; step <= options.warmup + options.steps; ++step) {
    watch.begin(Task::step, step);
    const StepResult result = trainer.step();
    if (step <= options.warmup) continue;
    trial.tokens += weight * static_cast<double>(result.tokens);
    flops += weight * result.flops_a_rank;
    trial.time.seconds += weight * result.time.seconds;
    trial.time.communication += weight * result.time.communication;
    trial.time.data += weight * result.time.data;
  }
  trial.mfu = flops / trial.time.seconds / peak;
  job.replica.parameters().settle();
  job.devices.backend().synchronize();
}

}  // namespace

Trial run_trial(const Group& ranks, Config config, const ScaleOptions& options, JobWatch& watch, Log& log) {
  Trial trial{ranks.size(), config.batch.sequences};
  watch.begin(Task::start_up, 0);
  std::optional<Job> job;
  try {
    job.emplace(ranks, std::move(config), true, log, [&](const Job& planned) {
      trial.layout = describe_layout(planned.config.parallel, ranks.size());
      trial.threads = planned.cores.threads;
      trial.micro_tokens = planned.config.batch.micro_tokens;
      trial.memory_bytes = planned.fullest.total();
    });
  } catch (const InputError& refusal) {
    if (trial.layout.empty()) throw;  // once a job is planned, only its memory can be refused
    const std::string_view text = refusal.what();
    trial.skipped = text.substr(0, text.find('\n'));
    return trial;
  }

  trial.predicted_seconds = predicted_step_seconds(*job);
  if (trial.predicted_seconds > options.longest_step) {
    trial.skipped = fmt::format("A step would take about {}, which is over --longest-step {:g}.",
                                format_duration(trial.predicted_seconds), options.longest_step);
    return trial;
  }
  time_steps(*job, options, watch, trial);
  return trial;
}

}  // namespace megatrain
