#include "app/config/resolve.hpp"

#include <cmath>

#include "app/config/tables/tables.hpp"
#include "io/corpus/corpus_files.hpp"

namespace megatrain {

void resolve_config(Config& config, std::vector<std::string>& errors) {
  Rules rules(config, errors);
  for (const auto table : {resolve_run, resolve_model, resolve_data, resolve_optimizer, resolve_parallel})
    table(config, rules);
}

void require_micro_tokens(const Config& config, int64_t longest_sample) {
  if (config.batch.micro_tokens == 0 || config.batch.micro_tokens >= longest_sample) return;
  throw InputError(
      "{}: batch.micro_tokens = {} cannot hold the longest sample, of {} tokens. Raise it, or lower data.seq_len.",
      config.where("batch.micro_tokens"), config.batch.micro_tokens, longest_sample);
}

std::vector<std::string> missing_inputs(const Config& config) {
  std::vector<std::string> errors;
  const DataConfig& data = config.data;
  for (const auto& [key, sources] :
       {std::pair{"data.train", &data.train}, {"data.valid", &data.valid}, {"data.test", &data.test}}) {
    for (const DataSource& source : *sources) {
      try {
        if (!source.source.empty()) expand_corpus_name(source.source);
        if (!source.is_synthetic() && !find_fairseq_folder(source.path)) expand_corpus_name(source.path);
      } catch (const InputError& error) {
        errors.push_back(fmt::format("{}: {}: {}", config.where(key), key, error.what()));
      }
    }
  }
  return errors;
}

void resolve_length(Config& config, int64_t train_documents, const RunState& state) {
  if (config.given("run.epochs")) {
    const int64_t samples =
        std::max<int64_t>(std::llround(config.run.epochs * static_cast<double>(train_documents)), 1);
    // Counted from the cursor, so that the epochs stay right if the batch size has changed on the way.
    const int64_t left = samples - state.samples;
    const int64_t sequences = config.batch.sequences;
    const int64_t last_batch = state.batch_sizes.empty() ? sequences : state.batch_sizes.back().sequences;
    config.run.steps = std::max<int64_t>(state.step + (left > 0 ? ceil_div(left, sequences) : left / last_batch), 1);
    config.run.epochs = 0;
  }
  const auto resolve_share = [&](StepsOr& length, int64_t fewest) {
    const int64_t steps = std::llround(length.amount / 100 * static_cast<double>(config.run.steps));
    if (length.amount > 0) length = {std::max(steps, fewest)};
    return length.steps;
  };
  config.schedule.warmup_steps = resolve_share(config.warmup, 0);
  if (config.optimizer.kind == OptimizerConfig::Kind::onebit_adam)
    config.optimizer.freeze_step = resolve_share(config.freeze, 1);
  if (config.schedule.decay_steps == 0) config.schedule.decay_steps = config.run.steps;
}

}  // namespace megatrain
