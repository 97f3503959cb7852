#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "app/config/data_config.hpp"
#include "core/model/loss_config.hpp"
#include "core/model/model_config.hpp"
#include "core/optimizer/loss_scale.hpp"
#include "core/optimizer/optimizer_config.hpp"
#include "core/optimizer/rate_schedule.hpp"
#include "io/files.hpp"
#include "io/sampling/sampler_config.hpp"
#include "parallel/devices.hpp"

namespace megatrain {

class SavedModel;

/// A count of steps, or an amount that becomes one: a share of the run, or seconds.
struct StepsOr {
  int64_t steps = 0;
  double amount = 0;  ///< used if it is not 0
};

/// Every setting of a run; keys.cpp declares their names, defaults and ranges. Paths are absolute.
/// A number whose default is derived is 0 until it is resolved.
struct Config {
  struct Run {
    fs::path dir;
    int64_t steps = 0;
    double epochs = 0;
    int64_t seed = 0;
    DeviceChoice device{};
    std::optional<DType> precision;
    int64_t stop_at = 0;
    double time_limit = 0, stall_limit = 0;  ///< seconds
    int64_t rewind_to = 0, skip_steps = 0;
    bool profile = false;
  } run;

  std::string preset;
  fs::path from;  ///< model.from
  /// What model.from names or, once that has gone, the run's own checkpoint. Null without model.from.
  std::shared_ptr<const SavedModel> start;
  std::string start_error;  ///< why model.from cannot be opened, in the second case
  ModelConfig model;
  LossConfig loss;

  DataConfig data;
  SamplerConfig sampling;

  struct Batch {
    int64_t sequences = 0, micro_tokens = 0;
  } batch;

  OptimizerConfig optimizer;
  StepsOr freeze;  ///< optimizer.freeze_step
  LossScaleConfig loss_scale;
  RateSchedule schedule;
  StepsOr warmup;

  Layout parallel;
  bool auto_layout = false;
  std::string machine;  ///< a built-in one's name, a file, or nothing

  struct Checkpoint {
    StepsOr every;
    int64_t keep = 0, keep_every = 0;
    bool background = true;
  } checkpoint;

  struct Eval {
    int64_t every = 0, samples = 0;
  } eval;

  std::string file;                            ///< as the user named it
  std::map<std::string, std::string> origins;  ///< of each key that was given: "file:line" or "command line"

  bool given(const std::string& key) const { return origins.contains(key); }
  /// Where an error about `key` should point.
  std::string where(const std::string& key) const { return given(key) ? origins.at(key) : file; }
};

/// A config as the command line names it.
struct ConfigSource {
  std::string file;
  std::vector<std::string> overrides;  ///< table.key=value
  bool needs_data = true;              ///< whether a corpus that is not there is an error
};

/// Rank 0 reads the file for all. Throws one InputError that lists everything wrong with it.
Config load_config(const Group& world, const ConfigSource& source);

/// Every key as TOML, which runs again as it is. It starts with `resolved_config_mark`.
std::string render_config(const Config& config);
constexpr std::string_view resolved_config_mark = "# Written by megatrain";

/// The manual's reference page, in Markdown.
std::string render_reference();

}  // namespace megatrain
