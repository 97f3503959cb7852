#include "app/run/training_loop.hpp"

#include <cmath>

#include "app/output/summary.hpp"
#include "app/plan/prediction.hpp"
#include "app/run/evaluation.hpp"
#include "app/run/resumption.hpp"
#include "app/run/rewind.hpp"
#include "app/run/saver.hpp"
#include "app/run/step_profile.hpp"
#include "io/metrics/metrics_log.hpp"
#include "parallel/watchdog/slow_ranks.hpp"

namespace megatrain {
namespace {

/// What happens before, between and after the steps.
class TrainingLoop : Immovable {
 public:
  TrainingLoop(Job& job, StopRule& stop_rule, JobWatch& watch, RunStatus& status, Log& log)
      : job_(job),
        config_(job.config),
        world_(job.grid.world),
        stop_rule_(stop_rule),
        watch_(watch),
        status_(status),
        log_(log),
        checkpoints_(config_.run.dir),
        profile_(job),
        peak_flops_(peak_flops(job)),
        trainer_(job),
        evaluator_(job),
        resumption_(resume(job, trainer_, log)),
        saver_(job, trainer_.tensors(), status, log),
        slow_ranks_(world_, job.devices.backend()) {}

  Outcome run() {
    watch_.include(saver_.group());
    watch_.begin(Task::save, step());
    open_outputs();
    const Stopwatch elapsed;
    if (config_.start && resumption_.from.empty()) save(validate(), false);
    const Outcome outcome = train_steps();
    saver_.finish();
    profile_.say(log_);
    log_.say("{} at step {} after {}. The model is in {}.", stop_rule_.describe(outcome), step(),
             format_duration(elapsed.seconds()), checkpoints_.of_step(step()).string());
    return outcome;
  }

 private:
  int64_t step() const { return trainer_.state().step; }

  void open_outputs() {
    status_.set_resumed_step(step());
    world_.on_root([&] {
      fs::create_directories(checkpoints_.path());
      checkpoints_.remove_partial_files();
      PendingFile::remove_abandoned(config_.run.dir, "");
      log_.keep_in(config_.run.dir / "log.txt");
      if (resumption_.rewinds) set_later_files_aside(config_, log_);
      replace_file(config_.run.dir / "config.toml", trainer_.state().config);
      status_.report(Outcome::running);
      metrics_.emplace(config_.run.dir, resumption_.from.empty() ? -1 : step());
      say_summary(log_, job_);
      log_.say("saving     {}", saver_.description());
    });
    best_loss_ = best_loss_so_far(world_, checkpoints_, job_.data.fingerprint(), log_);
    say_resumption(log_, job_, resumption_);
  }

  Outcome train_steps() {
    ProgressBar bar(log_);
    const int64_t first_step = step() + 1;
    const auto steps = static_cast<double>(config_.run.steps);
    for (;;) {
      watch_.begin(Task::step, step() + 1);
      since_step_.restart();
      const StepResult result = profile_.time([&] { return trainer_.step([&] { return vote(); }); });
      step_seconds_ = std::max(result.time.seconds, 0.9 * step_seconds_);
      record(result);

      const Votes& votes = result.votes;
      const Outcome outcome = stop_rule_.decide(votes, step());
      const bool last = outcome != Outcome::running;
      if (const bool must_log = last || step() == first_step; must_log || bar.is_due()) {
        bar.show(static_cast<double>(step()) / steps, static_cast<double>(step() - first_step + 1) / steps,
                 fmt::format("step {}/{}  loss {:.4f}  {} tokens/s", step(), config_.run.steps, result.loss,
                             fmt::group_digits(std::llround(speed_of(result)))),
                 must_log, describe_use(result));
      }
      if (votes.still_saving == 0) saver_.finish();
      if (votes.compare_speeds > 0 && !last) name_slow_ranks();
      // Weights that give no finite gradient must not push the checkpoints from before them out.
      const bool is_diverging = result.skipped && config_.run.precision != DType::fp16;
      save_is_due_ = save_is_due_ || votes.save_is_due > 0 || is_multiple_of(config_.checkpoint.every.steps) ||
                     is_multiple_of(config_.checkpoint.keep_every);
      save(validates(step()) ? validate() : std::nan(""), last || (save_is_due_ && !is_diverging));
      if (last && !(outcome == Outcome::time_limit && has_time_after_all())) return outcome;
    }
  }

  /// The margin may have rested on a guess at the time of a save, which the stop's own save replaces.
  bool has_time_after_all() {
    saver_.finish();
    return stop_rule_.has_time_for(seconds_to_stop(step_seconds_));
  }

  bool is_multiple_of(int64_t period) const { return period > 0 && step() % period == 0; }
  bool validates(int64_t of_step) const { return of_step == config_.run.steps || of_step % config_.eval.every == 0; }

  /// Called within a step, before it is counted.
  Votes vote() {
    const double every = config_.checkpoint.every.amount;
    Votes votes{.save_is_due = world_.is_root() && every > 0 && since_save_.seconds() >= every ? 1.0 : 0.0,
                .still_saving = saver_.is_busy() ? 1.0 : 0.0,
                .compare_speeds = slow_ranks_.comparison_is_due() ? 1.0 : 0.0};
    stop_rule_.vote(votes, seconds_to_stop(std::max(step_seconds_, since_step_.seconds())));
    return votes;
  }

  /// For the next two steps, any validation in them and a save.
  double seconds_to_stop(double a_step) const {
    // Until one is measured: a forward pass is under half of a step.
    const auto scored = static_cast<double>(std::min(job_.data.valid().size(), config_.eval.samples));
    const double a_validation =
        validation_seconds_.value_or(a_step / 2 * scored / static_cast<double>(config_.batch.sequences));
    double needed = 2 * a_step + saver_.seconds_for_another();
    for (const int64_t coming : {step() + 1, step() + 2}) needed += validates(coming) ? a_validation : 0;
    return needed;
  }

  static double speed_of(const StepResult& result) { return static_cast<double>(result.tokens) / result.time.seconds; }
  double mfu_of(const StepResult& result) const { return result.flops_a_rank / result.time.seconds / peak_flops_; }

  std::string describe_use(const StepResult& result) const {
    const StepSplit& time = result.time;
    return fmt::format("MFU {:.0f}%  compute {:.0f}%  comm {:.0f}%  data {:.0f}%", 100 * mfu_of(result),
                       100 * time.compute() / time.seconds, 100 * time.communication / time.seconds,
                       100 * time.data / time.seconds);
  }

  void record(const StepResult& result) {
    if (!metrics_) return;
    std::vector<Metric> metrics{{"loss", result.loss},
                                {"grad_norm", result.grad_norm},
                                {"lr", result.rate},
                                {"tokens", result.tokens},
                                {"seconds", result.time.seconds},
                                {"tokens_per_second", speed_of(result)},
                                {"mfu", mfu_of(result)},
                                {"compute_seconds", result.time.compute()},
                                {"communication_seconds", result.time.communication},
                                {"data_seconds", result.time.data}};
    if (config_.run.precision == DType::fp16) metrics.push_back({"loss_scale", result.loss_scale});
    if (config_.optimizer.kind == OptimizerConfig::Kind::onebit_adam)
      metrics.push_back({"gradient_bytes", result.gradient_bytes});
    metrics_->write(step(), metrics);
    if (result.skipped) log_.say("step {}  skipped: its loss or gradient overflowed or is not a number", step());
  }

  void name_slow_ranks() {
    if (const std::string warning = slow_ranks_.compare(); !warning.empty()) log_.say("{}", warning);
  }

  double validate() {
    if (job_.data.valid().size() == 0) return std::nan("");
    watch_.begin(Task::validation, step());
    const Stopwatch watch;
    const Score score = evaluator_.score(job_.data.valid(), config_.eval.samples, log_);
    validation_seconds_ = watch.seconds();
    if (metrics_)
      metrics_->write(step(), std::array{Metric{"valid_loss", score.loss}, Metric{"valid_targets", score.targets}});
    log_.say("step {}  validation loss {:.4f} on {} targets", step(), score.loss, fmt::group_digits(score.targets));
    return score.loss;
  }

  /// Saves the step if asked to, and best.h5 if `valid_loss` earns it.
  void save(double valid_loss, bool as_step) {
    const bool as_best = valid_loss < best_loss_;
    if (!as_step && !as_best) return;
    watch_.begin(Task::save, step());
    RunState state = trainer_.state();
    state.valid_loss = valid_loss;
    saver_.start(state, as_step, as_best);
    if (as_best) best_loss_ = valid_loss;
    if (!as_step) return;
    save_is_due_ = false;
    since_save_.restart();
  }

  Job& job_;
  const Config& config_;
  const Group& world_;
  StopRule& stop_rule_;
  JobWatch& watch_;
  RunStatus& status_;
  Log& log_;
  CheckpointFolder checkpoints_;
  StepProfile profile_;
  double peak_flops_;
  Trainer trainer_;
  Evaluator evaluator_;
  const Resumption resumption_;
  Saver saver_;
  SlowRanks slow_ranks_;
  std::optional<MetricsLog> metrics_;  ///< on rank 0

  double best_loss_ = 0;
  bool save_is_due_ = false;
  double step_seconds_ = 0;  ///< the longest of late
  std::optional<double> validation_seconds_;
  Stopwatch since_step_, since_save_;
};

}  // namespace

Outcome run_training_loop(Job& job, StopRule& stop_rule, JobWatch& watch, RunStatus& status, Log& log) {
  try {
    return TrainingLoop(job, stop_rule, watch, status, log).run();
  } catch (const OutOfMemory& error) {
    throw OutOfMemory("{}", explain_memory(job, error.what()));
  }
}

}  // namespace megatrain
