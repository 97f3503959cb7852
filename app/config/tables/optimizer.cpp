#include "app/config/tables/tables.hpp"

namespace megatrain {

std::vector<Key> optimizer_keys(Config& c) {
  using enum OnChange;
  using Kind = OptimizerConfig::Kind;
  using Schedule = RateSchedule::Kind;
  // clang-format off
  return {
    {"optimizer.kind",
     choice(c.optimizer.kind, {{"adamw", Kind::adamw}, {"sgd", Kind::sgd}, {"lamb", Kind::lamb}, {"onebit-adam", Kind::onebit_adam}}),
     R"("adamw")", refuse, "See docs/optimizers.md."},
    {"optimizer.lr", real(c.schedule.peak, {}), "5e-4", results, "The peak learning rate. With model.from the default is 2e-5."},
    {"optimizer.betas", real_pair(c.optimizer.betas, below_one), "[0.9, 0.98]", results, "The decay of the two moments. Not for sgd."},
    {"optimizer.eps", real(c.optimizer.eps, {.low = 1e-30}), "1e-6", results, "Added to the root of the second moment. Not for sgd."},
    {"optimizer.momentum", real(c.optimizer.momentum, below_one), "0.0", refuse,
     "sgd only. At 0 it keeps no state, so a run cannot change this on the way."},
    {"optimizer.freeze_step", steps_or_percent(c.freeze), R"("20%")", results,
     "onebit-adam only: the steps of its warm-up, after which it compresses."},
    {"optimizer.weight_decay", real(c.optimizer.weight_decay, {}), "0.01", results, "Decoupled, and on matrices only."},
    {"optimizer.clip_norm", real(c.optimizer.clip_norm, {}), "1.0", results, "The largest global gradient norm. 0 turns clipping off."},
    {"optimizer.loss_scale.initial", real(c.loss_scale.initial, {.high = LossScale::largest, .open_low = true}), "65536", results,
     "fp16 only: the loss scale that a run starts from."},
    {"optimizer.loss_scale.window", integer(c.loss_scale.window, 1), "1000", results,
     "fp16 only: the scale doubles after this many steps without overflow."},
    {"optimizer.loss_scale.hysteresis", integer(c.loss_scale.hysteresis, 1), "2", results,
     "fp16 only: the scale halves at each overflow from this one on, counted since it last doubled."},
    {"optimizer.loss_scale.min", real(c.loss_scale.min, positive), "1", results,
     "fp16 only: the run stops if the scale would fall below this."},

    {"schedule.kind",
     choice(c.schedule.kind, {{"linear", Schedule::linear}, {"constant", Schedule::constant}, {"cosine", Schedule::cosine},
                              {"inverse-sqrt", Schedule::inverse_sqrt}}),
     R"("linear")", results, "How the rate falls after the warm-up."},
    {"schedule.warmup_steps", steps_or_percent(c.warmup), R"("2%")", results, "The rate rises in a line over these."},
    {"schedule.decay_steps", integer(c.schedule.decay_steps, 1), Derived{"run.steps"}, results,
     "The step at which a linear or cosine decay ends."},
    {"schedule.min_lr", real(c.schedule.floor, {}), "0.0", results, "The rate never decays below this. Not for constant."},
  };
  // clang-format on
}

void resolve_optimizer(Config& config, Rules& rules) {
  if (config.optimizer.kind == OptimizerConfig::Kind::onebit_adam) {
    rules.require(config.freeze.steps > 0 || config.freeze.amount > 0, "optimizer.freeze_step",
                  "optimizer.freeze_step must be at least one step, as the warm-up measures the second moment.");
    rules.require(config.parallel.zero < 2 || config.auto_layout, "parallel.zero",
                  "parallel.zero = {} shards the gradients, and 1-bit Adam needs each rank's whole gradient. Set "
                  "parallel.zero = 0 or 1, or choose another optimizer.kind.",
                  config.parallel.zero);
  }
  rules.require(config.schedule.floor <= config.schedule.peak, "schedule.min_lr",
                "schedule.min_lr = {} is above optimizer.lr = {}.", config.schedule.floor, config.schedule.peak);
  rules.require(config.loss_scale.min <= config.loss_scale.initial, "optimizer.loss_scale.min",
                "optimizer.loss_scale.min = {} is above its initial value, {}.", config.loss_scale.min,
                config.loss_scale.initial);
}

}  // namespace megatrain
