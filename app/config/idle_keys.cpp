#include "app/config/idle_keys.hpp"

#include "app/config/keys.hpp"
#include "app/run/saved_model.hpp"

namespace megatrain {
namespace {

/// Calls `visit` with the name, the value and the reason of each that was given another value than its default.
void for_each_chosen(Config config, const IdleKeys& idle,
                     FunctionRef<void(const std::string&, const std::string&, const std::string&)> visit) {
  Config usual;
  if (config.start) {
    usual.model = config.start->config();
  } else if (!config.preset.empty()) {
    usual.model = std::ranges::find(presets(), config.preset, &Preset::name)->model;
  }
  const std::vector<Key> keys = declare_keys(config), defaults = declare_keys(usual);
  for (size_t i = 0; i < keys.size(); ++i) {
    const auto found = std::ranges::find(idle, keys[i].name, &IdleKey::name);
    if (found == idle.end() || !config.given(keys[i].name)) continue;
    defaults[i].reset();
    if (const std::string value = keys[i].field.write(); value != defaults[i].field.write())
      visit(keys[i].name, value, found->reason);
  }
}

std::string stated(Config config, std::string_view name) {
  const std::vector<Key> keys = declare_keys(config);
  return fmt::format("{} is {}", name, std::ranges::find(keys, name, &Key::name)->field.write());
}

}  // namespace

IdleKeys keys_idle_in_run(const Config& config) {
  using enum OptimizerConfig::Kind;
  IdleKeys idle;
  const std::string optimizer = stated(config, "optimizer.kind");
  idle.add_if(config.optimizer.kind == sgd, {"optimizer.betas", "optimizer.eps"}, optimizer);
  idle.add_if(config.optimizer.kind != sgd, {"optimizer.momentum"}, optimizer);
  idle.add_if(config.optimizer.kind != onebit_adam, {"optimizer.freeze_step"}, optimizer);
  if (config.preset.empty()) return idle;

  const ModelConfig& model = config.model;
  idle.add_if(model.objective != Objective::masked, {"objective.mask_rate"},
              fmt::format("{} is not a masked model", config.preset));
  idle.add_if(model.objective != Objective::seq2seq, {"model.special.decoder_start"},
              fmt::format("{} is not a seq2seq model", config.preset));
  idle.add_if(std::ranges::count(model.attention, AttentionSpan::global) == std::ssize(model.attention),
              {"model.window"}, "model.attention has no local or chunked layer");
  idle.add_if(model.rotary_scaling.factor == 1,
              {"model.rotary_scaling.low_frequency", "model.rotary_scaling.high_frequency",
               "model.rotary_scaling.original_context"},
              "model.rotary_scaling.factor is 1");
  return idle;
}

IdleKeys keys_idle_in_job(const Config& config) {
  using enum RateSchedule::Kind;
  IdleKeys idle = keys_idle_in_run(config);
  const RateSchedule& rate = config.schedule;
  const std::string schedule = stated(config, "schedule.kind");
  idle.add_if(rate.kind == constant, {"schedule.min_lr"}, schedule);
  idle.add_if((rate.kind == constant || rate.kind == inverse_sqrt) && rate.decay_steps != config.run.steps,
              {"schedule.decay_steps"}, schedule);
  idle.add_if(config.run.precision != DType::fp16,
              {"optimizer.loss_scale.initial", "optimizer.loss_scale.window", "optimizer.loss_scale.hysteresis",
               "optimizer.loss_scale.min"},
              stated(config, "run.precision"));
  idle.add_if(config.parallel.pipeline == 1, {"parallel.schedule", "parallel.chunks"}, "parallel.pipeline is 1");
  idle.add_if(config.parallel.zero == 0, {"parallel.zero_shards"}, "parallel.zero is 0");
  return idle;
}

void refuse_idle_keys(const Config& config, bool only_overrides, Rules& rules) {
  for (const char* cause : {"optimizer.kind", "model.attention", "model.rotary_scaling.factor"}) {
    if (rules.was_refused(cause)) return;
  }
  for_each_chosen(config, keys_idle_in_run(config), [&](const auto& name, const auto& value, const auto& reason) {
    rules.require(only_overrides && config.where(name).starts_with(config.file + ':'), name,
                  "{} = {} would be ignored, as {}. Remove it.", name, value, reason);
  });
}

std::vector<std::string> note_idle_keys(const Config& config, const IdleKeys& idle) {
  std::vector<std::string> lines;
  for_each_chosen(config, idle, [&](const auto& name, const auto& value, const auto& reason) {
    lines.push_back(fmt::format("Note: {} = {} is not used, as {}.", name, value, reason));
  });
  return lines;
}

}  // namespace megatrain
