#include "app/run/trainer.hpp"

#include <cmath>
#include <cstring>

#include "app/output/progress.hpp"
#include "core/kernels/parameter_kernels.hpp"

namespace megatrain {
namespace {

constexpr int64_t most_skipped_in_a_row = 10;

/// Times a step from its making.
class StepTimer {
 public:
  StepTimer(const Devices& devices, StreamClock& feed)
      : devices_(devices), feed_(feed), communication_(devices.communication_seconds()), data_(feed.seconds()) {}

  /// The back end has finished. A GPU may have begun a wait before the step did, which must not make a part negative.
  StepSplit read() const {
    const double data = feed_.seconds() - data_, communication = devices_.communication_seconds() - communication_;
    const double seconds = wall_.seconds();
    return {seconds, std::min(communication, seconds - std::min(data, seconds)), std::min(data, seconds)};
  }

 private:
  Stopwatch wall_;
  const Devices& devices_;
  StreamClock& feed_;
  double communication_, data_;
};

}  // namespace

Trainer::Trainer(Job& job)
    : job_(job),
      feed_(job.grid.data, job.data.train(), job.replica, job.config.batch.sequences),
      feed_clock_(job.devices.make_clock()),
      optimizer_(make_optimizer(job.devices.backend(), job.config.optimizer, job.replica.parameters().shards(),
                                {job.devices.world(), job.devices.data(), job.devices.shards()},
                                job.replica.parameters().slice_gradients())),
      totals_(job.devices.backend(), DType::fp64, 1, 2 + vote_count),
      host_totals_(job.devices.backend(), DType::fp64, 1, 2 + vote_count, Memory::staging) {}

std::vector<StateTensor> Trainer::tensors() const {
  std::vector<StateTensor> all = job_.replica.parameters().state();
  std::ranges::move(optimizer_->state(), std::back_inserter(all));
  return all;
}

void Trainer::initialize() {
  job_.replica.parameters().initialize(job_.replica.config().seed.derive("weights"));
  for (const StateTensor& tensor : optimizer_->state()) job_.devices.backend().zero(tensor.data);
}

void Trainer::start(const RunState& state) {
  state_ = state;
  state_.continue_with(job_.config.batch.sequences);
  state_.parameters = job_.replica.parameter_count();
  state_.config = render_config(job_.config);
  job_.data.describe(state_);
  if (scales_loss() && state_.loss_scale.scale == 0) state_.loss_scale.scale = job_.config.loss_scale.initial;
  job_.replica.parameters().adopt_masters();
  batch_ = &feed_.prepare(state_.samples);
}

StepResult Trainer::step(FunctionRef<Votes()> vote) {
  const StepTimer timer(job_.devices, *feed_clock_);
  Backend& backend = job_.devices.backend();
  Communicator& world = job_.devices.world();
  const StepBatch& batch = *batch_;
  if (!batch.error.empty()) {
    job_.replica.parameters().settle();
    throw InputError("{}", batch.error);
  }
  const Tensor loss_sum = totals_->elements({0, 1});
  const Tensor squared_norm = totals_->elements({1, 1});
  const Tensor host_votes = host_totals_->elements({2, vote_count});
  const auto targets = static_cast<double>(std::max<int64_t>(batch.targets, 1));
  const double scale = scales_loss() ? state_.loss_scale.scale : 1.0;
  const OptimizerStep update{.number = state_.updates + 1,
                             .rate = job_.config.schedule.at(state_.step + 1),
                             .loss_scale = scale,
                             .compressed = job_.config.optimizer.compresses(state_.step + 1, state_.updates)};

  backend.zero(*totals_);
  const int64_t sent_before = job_.devices.data_bytes_sent();
  job_.replica.compute_gradients(batch.micro_batches, loss_sum, static_cast<float>(scale / targets),
                                 update.compressed ? Summed::own_samples : Summed::all_ranks);
  optimizer_->add_squared_norm(update, squared_norm);
  Votes votes = vote();
  std::memcpy(host_votes.data, &votes, sizeof votes);
  backend.copy(host_votes.data, totals_->elements({2, vote_count}).data, sizeof votes);
  world.wait(backend, world.all_reduce(backend, *totals_));
  launch(backend, VetoStep{loss_sum.as<double>(), squared_norm.as<double>()});
  optimizer_->update(update, squared_norm);
  const int64_t gradient_bytes = job_.devices.data_bytes_sent() - sent_before;
  job_.replica.parameters().publish();
  backend.copy(totals_->data, host_totals_->data, totals_->bytes());

  // A GPU is still at work on all of the above.
  state_.samples += job_.config.batch.sequences;
  feed_clock_->start();
  batch_ = &feed_.prepare(state_.samples);
  feed_clock_->stop();
  backend.synchronize();

  const double* totals = host_totals_->as<double>();
  std::memcpy(static_cast<void*>(&votes), host_votes.data, sizeof votes);
  const StepResult result{.loss = totals[0] / targets,
                          .grad_norm = update.compressed ? std::nan("") : std::sqrt(totals[1]) / scale,
                          .rate = update.rate,
                          .loss_scale = scale,
                          .tokens = batch.tokens,
                          .gradient_bytes = gradient_bytes,
                          .skipped = !std::isfinite(totals[1]),
                          .votes = votes,
                          .flops_a_rank = 3 * batch.forward_flops / world.size(),
                          .time = timer.read()};
  account_for(result);
  return result;
}

void Trainer::account_for(const StepResult& result) {
  ++state_.step;
  if (!result.skipped) {
    ++state_.updates;
    skipped_in_a_row_ = 0;
    if (scales_loss()) state_.loss_scale.after_clean_step(job_.config.loss_scale);
    return;
  }
  if (scales_loss() ? state_.loss_scale.after_overflow(job_.config.loss_scale)
                    : ++skipped_in_a_row_ < most_skipped_in_a_row)
    return;
  job_.replica.parameters().settle();
  if (scales_loss()) {
    throw SharedFailure(
        "Step {}: fp16 overflows even at the minimum loss scale, {}. Lower optimizer.lr or "
        "optimizer.loss_scale.min, or use bf16.",
        state_.step, result.loss_scale);
  }
  throw SharedFailure(
      "Step {}: the gradient has not been finite for {} steps, so the run has diverged. Lower optimizer.lr, or go "
      "back with run.rewind_to and run.skip_steps.",
      state_.step, skipped_in_a_row_);
}

}  // namespace megatrain
