#include <fmt/ranges.h>

#include <cmath>

#include "app/commands/commands.hpp"
#include "app/config/changes.hpp"
#include "app/config/resolve.hpp"
#include "app/config/starting_model.hpp"
#include "app/output/progress.hpp"
#include "app/output/summary.hpp"
#include "app/run/evaluation.hpp"
#include "app/run/run_folder.hpp"
#include "app/run/saved_model.hpp"
#include "app/run/trainer.hpp"
#include "io/checkpoint/checkpoint.hpp"
#include "io/metrics/metrics_log.hpp"

namespace megatrain {
namespace {

/// The training loop: what happens before, between and after the steps.
class TrainingRun : Immovable {
 public:
  TrainingRun(Job& job, Log& log)
      : job_(job),
        config_(job.config),
        world_(job.grid.world),
        log_(log),
        checkpoints_(config_.run.dir),
        trainer_(job),
        evaluator_(job) {}

  ExitStatus run() {
    resume();
    if (step() >= config_.run.steps) return already_finished();
    if (should_stop()) {
      log_.say("The run is at step {}, and run.stop_at = {}. Raise or remove that to go on.", step(),
               config_.run.stop_at);
      return ExitStatus::stopped_early;
    }
    open_outputs();
    const Stopwatch elapsed;
    if (config_.start && resumed_from_.empty()) validate_and_keep_best();
    train_steps();
    const std::string outcome = fmt::format("at step {} after {}. The model is in {}.", step(),
                                            format_duration(elapsed.seconds()), checkpoints_.of_step(step()).string());
    const bool finished = step() == config_.run.steps;
    log_.say("{} {}", finished ? "Finished" : "Stopped by run.stop_at", outcome);
    return finished ? ExitStatus::finished : ExitStatus::stopped_early;
  }

 private:
  int64_t step() const { return trainer_.state().step; }
  bool should_stop() const { return config_.run.stop_at > 0 && step() >= config_.run.stop_at; }

  void resume() {
    const Config unresolved = job_.config;
    RunState state;
    const bool resumed = use_newest_checkpoint(world_, checkpoints_, OnDamage::set_aside, log_,
                                               [&](const fs::path& path, const RunState& saved) {
                                                 Config config = unresolved;
                                                 resolve_length(config, job_.data.train().size(), saved);
                                                 const Changes changes(config, job_.data.fingerprint(), saved);
                                                 require_same_start(world_, config, saved, path);
                                                 changes.require_same_run(config, path);
                                                 load_tensors(world_, path, job_.devices.backend(), trainer_.tensors());
                                                 state = saved;
                                                 changes_ = changes;
                                                 resumed_from_ = path;
                                               });
    if (!resumed) initialize();
    resolve_length(job_.config, job_.data.train().size(), state);
    ranks_before_ = state.ranks;
    state.ranks = world_.size();
    trainer_.start(state);
  }

  void initialize() {
    trainer_.initialize();
    if (!config_.start) return;
    if (!config_.start_error.empty())
      throw InputError("{}: model.from: {}", config_.where("model.from"), config_.start_error);
    const SavedModel& start = *config_.start;
    log_.say("Starting from the weights in {}.", start.path().string());
    for (const std::string& note : start.notes()) log_.say("{}", note);
    if (!start.has_head()) log_.say("Warning: it has no masked-LM head, so training starts with a fresh one.");
    start.load(job_.devices.backend(), job_.replica.parameters().shards());
  }

  ExitStatus already_finished() {
    std::vector<std::string> ignored = changes_.data;
    std::ranges::copy(changes_.results, std::back_inserter(ignored));
    if (!ignored.empty()) {
      throw InputError(
          "{} is already at step {}, so these changes would be ignored:\n  {}\nTo train on, raise run.steps. "
          "For a new run, choose another run.dir.",
          config_.run.dir.string(), step(), fmt::join(ignored, "\n  "));
    }
    log_.say("The run has already finished, at step {}. The model is in {}.", step(), resumed_from_.string());
    return ExitStatus::finished;
  }

  void open_outputs() {
    best_loss_ = best_loss_so_far(world_, checkpoints_, job_.data.fingerprint(), log_);
    world_.on_root([&] {
      fs::create_directories(checkpoints_.path());
      checkpoints_.remove_partial_files();
      log_.keep_in(config_.run.dir / "log.txt");
      replace_file(config_.run.dir / "config.toml", trainer_.state().config);
      metrics_.emplace(config_.run.dir, resumed_from_.empty() ? -1 : step());
      say_summary(log_, job_);
    });
    if (resumed_from_.empty()) return;
    log_.say("Resuming after step {}, from {}.", step(), resumed_from_.string());
    if (ranks_before_ != world_.size())
      log_.say("Changed: the number of ranks was {} and is now {}.", ranks_before_, world_.size());
    for (const auto* lines : {&changes_.data, &changes_.results, &changes_.rest}) {
      for (const std::string& line : *lines) log_.say("Changed: {}.", line);
    }
  }

  void train_steps() {
    ProgressBar bar(log_);
    const int64_t first_step = step() + 1;
    const auto steps = static_cast<double>(config_.run.steps);
    for (bool last = false; !last;) {
      const Stopwatch watch;
      const StepResult result = trainer_.step();
      const double seconds = watch.seconds();
      const double speed = static_cast<double>(result.tokens) / seconds;
      record(result, seconds, speed);

      const bool finished = step() == config_.run.steps;
      last = finished || should_stop();
      if (const bool must_log = last || step() == first_step; must_log || bar.is_due()) {
        bar.show(static_cast<double>(step()) / steps, static_cast<double>(step() - first_step + 1) / steps,
                 fmt::format("step {}/{}  loss {:.4f}  {} tokens/s", step(), config_.run.steps, result.loss,
                             fmt::group_digits(std::llround(speed))),
                 must_log);
      }
      const double valid_loss = finished || step() % config_.eval.every == 0 ? validate_and_keep_best() : std::nan("");
      if (save_is_due() || last) save_step(valid_loss);
    }
  }

  void record(const StepResult& result, double seconds, double speed) {
    if (!metrics_) return;
    std::vector<Metric> metrics{Metric{"loss", result.loss}, Metric{"grad_norm", result.grad_norm},
                                Metric{"lr", result.rate},   Metric{"tokens", result.tokens},
                                Metric{"seconds", seconds},  Metric{"tokens_per_second", speed}};
    if (config_.run.precision == DType::fp16) metrics.push_back({"loss_scale", result.loss_scale});
    if (config_.optimizer.kind == OptimizerConfig::Kind::onebit_adam)
      metrics.push_back({"gradient_bytes", result.gradient_bytes});
    metrics_->write(step(), metrics);
    if (result.skipped) log_.say("step {}  skipped: its gradient overflowed or is not a number", step());
  }

  double validate_and_keep_best() {
    if (job_.data.valid().size() == 0) return std::nan("");
    const Score score = evaluator_.score(job_.data.valid(), config_.eval.samples, log_);
    if (metrics_)
      metrics_->write(step(), std::array{Metric{"valid_loss", score.loss}, Metric{"valid_targets", score.targets}});
    log_.say("step {}  validation loss {:.4f} on {} targets", step(), score.loss, fmt::group_digits(score.targets));
    if (score.loss < best_loss_) save(checkpoints_.best(), best_loss_ = score.loss);
    return score.loss;
  }

  bool save_is_due() const {
    const auto& [every, keep, keep_every] = config_.checkpoint;
    if (keep_every > 0 && step() % keep_every == 0) return true;
    if (every.steps > 0) return step() % every.steps == 0;
    bool due = since_save_.seconds() >= every.amount;
    world_.broadcast(due);  // clocks differ
    return due;
  }

  void save(const fs::path& path, double valid_loss) {
    RunState state = trainer_.state();
    state.valid_loss = valid_loss;
    job_.replica.parameters().settle();
    save_checkpoint(world_, path, state, job_.devices.backend(), trainer_.tensors());
  }

  void save_step(double valid_loss) {
    const Stopwatch watch;
    save(checkpoints_.of_step(step()), valid_loss);
    world_.on_root([&] { checkpoints_.prune(config_.checkpoint.keep, config_.checkpoint.keep_every); });
    log_.say("step {}  saved in {}", step(), format_duration(watch.seconds()));
    since_save_.restart();
  }

  Job& job_;
  const Config& config_;
  const Group& world_;
  Log& log_;
  CheckpointFolder checkpoints_;
  Trainer trainer_;
  Evaluator evaluator_;
  std::optional<MetricsLog> metrics_;  ///< on rank 0

  fs::path resumed_from_;
  Changes changes_;
  int64_t ranks_before_ = 0;
  double best_loss_ = 0;
  Stopwatch since_save_;
};

}  // namespace

ExitStatus train(const Group& world, const ConfigSource& source, Log& log) {
  Config config = load_config(world, source);
  const RunFolderClaim claim(world, config.run.dir);
  Job job(world, std::move(config), true, log);
  try {
    return TrainingRun(job, log).run();
  } catch (const OutOfMemory& error) {
    throw OutOfMemory("{}", explain_memory(job, error.what()));
  }
}

}  // namespace megatrain
