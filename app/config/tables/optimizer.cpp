#include "app/config/tables/tables.hpp"

namespace megatrain {

std::vector<Key> optimizer_keys(Config& c) {
  using enum OnChange;
  using Schedule = RateSchedule::Kind;
  // clang-format off
  return {
    {"optimizer.kind", name_among(c.optimizer, {"adamw"}), R"("adamw")", refuse, "The optimizer."},
    {"optimizer.lr", real(c.schedule.peak, {}), "5e-4", results, "The peak learning rate."},
    {"optimizer.betas", real_pair(c.adamw.betas, below_one), "[0.9, 0.98]", results, "The decay of Adam's two moments."},
    {"optimizer.eps", real(c.adamw.eps, {.low = 1e-30}), "1e-6", results, "Added to the root of the second moment."},
    {"optimizer.weight_decay", real(c.adamw.weight_decay, {}), "0.01", results, "Decoupled, and on matrices only."},
    {"optimizer.clip_norm", real(c.adamw.clip_norm, {}), "1.0", results, "The largest global gradient norm. 0 turns clipping off."},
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
    {"schedule.min_lr", real(c.schedule.floor, {}), "0.0", results, "The rate never decays below this."},
  };
  // clang-format on
}

void resolve_optimizer(Config& config, Rules& rules) {
  rules.require(config.schedule.floor <= config.schedule.peak, "schedule.min_lr",
                "schedule.min_lr = {} is above optimizer.lr = {}.", config.schedule.floor, config.schedule.peak);
  rules.require(config.loss_scale.min <= config.loss_scale.initial, "optimizer.loss_scale.min",
                "optimizer.loss_scale.min = {} is above its initial value, {}.", config.loss_scale.min,
                config.loss_scale.initial);
}

}  // namespace megatrain
