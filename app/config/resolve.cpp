#include "app/config/resolve.hpp"

#include <fmt/ranges.h>

#include <cmath>

namespace megatrain {
namespace {

class Rules {
 public:
  Rules(const Config& config, std::vector<std::string>& errors) : config_(config), errors_(errors) {}

  /// Unless `holds`, reports the message at the line of `key`.
  template <class... Args>
  void require(bool holds, const std::string& key, fmt::format_string<Args...> message, Args&&... args) {
    if (!holds) errors_.push_back(config_.where(key) + ": " + fmt::format(message, std::forward<Args>(args)...));
  }

 private:
  const Config& config_;
  std::vector<std::string>& errors_;
};

/// Those of 1 to `most` that pass, as "1, 2 or 4".
template <class Test>
std::string those_that(int64_t most, const Test& passes) {
  std::vector<int64_t> numbers;
  for (int64_t n = 1; n <= most; ++n) {
    if (passes(n)) numbers.push_back(n);
  }
  if (numbers.size() < 2) return fmt::to_string(fmt::join(numbers, ""));
  return fmt::format("{} or {}", fmt::join(numbers.begin(), numbers.end() - 1, ", "), numbers.back());
}

void resolve_model(Config& config, Rules& rules) {
  ModelConfig& model = config.model;
  const ModelConfig& preset = std::ranges::find(presets(), config.preset, &Preset::name)->model;
  if (!config.given("model.ffn")) model.ffn = model.hidden * preset.ffn / preset.hidden;

  const Alphabet alphabet(config.data.tokenizer);
  if (model.vocab == 0) model.vocab = alphabet.size();
  model.pad_id = alphabet.pad;
  model.mask_id = alphabet.mask;
  rules.require(model.vocab >= alphabet.size(), "model.vocab",
                "model.vocab = {} is less than the {} tokens of the {} alphabet.", model.vocab, alphabet.size(),
                alphabet.name());

  int64_t& seq_len = config.sampling.seq_len;
  if (seq_len == 0) seq_len = model.context;
  if (model.positions == Positions::learned) {
    if (!config.given("model.context")) model.context = std::max(model.context, seq_len);
    rules.require(seq_len <= model.context, "data.seq_len", "data.seq_len = {} is more than model.context = {}.",
                  seq_len, model.context);
  }

  const bool rotary = model.positions == Positions::rotary;
  const auto fits = [&](int64_t heads) { return model.hidden % (rotary ? 2 * heads : heads) == 0; };
  const std::string choices = those_that(std::min<int64_t>(model.hidden, 128), fits);
  rules.require(fits(model.heads), config.given("model.heads") ? "model.heads" : "model.hidden",
                "model.heads = {} does not divide model.hidden = {}{}. {}.", model.heads, model.hidden,
                rotary ? " into heads of an even size, which rotary positions need" : "",
                choices.empty() ? "Make model.hidden even" : "These do: " + choices);
}

void resolve_data(Config& config, Rules& rules) {
  Config::Data& data = config.data;
  if (data.cache.empty()) data.cache = config.run.dir.parent_path() / "cache";
  rules.require(config.given("data.train"), "data.train", "data.train is required: the path of a FASTA file.");
  const auto file_or_fraction = [&](const std::string& key, double& fraction) {
    if (!config.given(key)) return;
    rules.require(!config.given(key + "_fraction") || fraction == 0, key + "_fraction",
                  "{0} and {0}_fraction both name this split. Give only one.", key);
    fraction = 0;
  };
  file_or_fraction("data.valid", data.valid_fraction);
  file_or_fraction("data.test", data.test_fraction);
  rules.require(data.valid_fraction + data.test_fraction < 1, "data.test_fraction",
                "data.valid_fraction = {} and data.test_fraction = {} leave nothing to train on.", data.valid_fraction,
                data.test_fraction);
}

}  // namespace

void resolve_config(Config& config, std::vector<std::string>& errors) {
  Rules rules(config, errors);
  if (config.run.dir.empty()) config.run.dir = fs::current_path() / "runs" / fs::path(config.file).stem();
  rules.require(config.given("run.steps") || config.given("run.epochs"), "run.steps",
                "run.steps or run.epochs is required.");
  rules.require(!config.given("run.steps") || !config.given("run.epochs"), "run.epochs",
                "run.steps and run.epochs both set the run's length. Give only one.");
  rules.require(config.given("model.preset"), "model.preset",
                "model.preset is required, such as \"esm2-8m\" or \"roberta-base\".");
  if (!config.preset.empty()) resolve_model(config, rules);
  resolve_data(config, rules);
  rules.require(config.schedule.floor <= config.schedule.peak, "schedule.min_lr",
                "schedule.min_lr = {} is above optimizer.lr = {}.", config.schedule.floor, config.schedule.peak);
  rules.require(config.loss_scale.min <= config.loss_scale.initial, "optimizer.loss_scale.min",
                "optimizer.loss_scale.min = {} is above its initial value, {}.", config.loss_scale.min,
                config.loss_scale.initial);
}

void require_layout(const Config& config, int ranks) {
  const int64_t heads = config.model.heads;
  const auto fits = [&](int64_t tensor) {
    return heads % tensor == 0 && ranks % tensor == 0 && tensor <= config.model.ffn;
  };
  const int64_t tensor = config.parallel.tensor;
  if (fits(tensor)) return;
  const std::string fault = heads % tensor != 0   ? fmt::format("does not divide the {} attention heads", heads)
                            : ranks % tensor != 0 ? fmt::format("does not divide the number of ranks, {}", ranks)
                                                  : fmt::format("is more than model.ffn = {}", config.model.ffn);
  throw InputError("{}: parallel.tensor = {} {}.\nOn {} rank{} these fit: tensor {}.", config.where("parallel.tensor"),
                   tensor, fault, ranks, ranks == 1 ? "" : "s", those_that(heads, fits));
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
  if (config.warmup.amount > 0)
    config.warmup = {std::llround(config.warmup.amount / 100 * static_cast<double>(config.run.steps))};
  config.schedule.warmup_steps = config.warmup.steps;
  if (config.schedule.decay_steps == 0) config.schedule.decay_steps = config.run.steps;
}

}  // namespace megatrain
