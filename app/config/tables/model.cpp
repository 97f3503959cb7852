#include "app/config/tables/tables.hpp"

namespace megatrain {
namespace {

constexpr int64_t most_width = 1 << 20;

/// Choosing a preset sets the whole model, so this key comes before those that adjust it.
Field preset(Config& config) {
  std::vector<std::string_view> names;
  for (const Preset& one : presets()) names.push_back(one.name);
  Field field = name_among(config.preset, names);
  field.read = [&config, read_name = field.read](const toml::node& node, const fs::path& base) {
    if (!read_name(node, base)) return false;
    config.model = std::ranges::find(presets(), config.preset, &Preset::name)->model;
    return true;
  };
  return field;
}

}  // namespace

std::vector<Key> model_keys(Config& c) {
  using enum OnChange;
  constexpr Derived from_preset{"the preset's"};
  // clang-format off
  return {
    {"model.preset", preset(c), Derived{"none; required"}, refuse, "The architecture, and the size that the keys below adjust."},
    {"model.layers", integer(c.model.layers, 1, 4096), from_preset, refuse, "Transformer blocks."},
    {"model.hidden", integer(c.model.hidden, 1, most_width), from_preset, refuse, "The width of the residual stream."},
    {"model.heads", integer(c.model.heads, 1, 4096), from_preset, refuse, "Attention heads. They must divide model.hidden."},
    {"model.ffn", integer(c.model.ffn, 1, 8 * most_width), Derived{"model.hidden, in the preset's ratio"}, refuse,
     "The width inside the feed-forward layers."},
    {"model.vocab", integer(c.model.vocab, 1, 1 << 24), Derived{"the tokenizer's size"}, refuse,
     "Rows of the token table. It may be larger than the tokenizer."},
    {"model.context", integer(c.model.context, 3, most_tokens), Derived{"the preset's, or data.seq_len if that is longer"},
     refuse, "Positions in a learned position table."},
    {"model.dropout", real(c.model.dropout, below_one), from_preset, refuse, "On the embeddings and each residual branch."},
    {"model.attention_dropout", real(c.model.attention_dropout, below_one), from_preset, refuse, "On attention weights."},
  };
  // clang-format on
}

void resolve_model(Config& config, Rules& rules) {
  rules.require(config.given("model.preset"), "model.preset",
                "model.preset is required, such as \"esm2-8m\" or \"roberta-base\".");
  if (config.preset.empty()) return;
  ModelConfig& model = config.model;
  const ModelConfig& preset = std::ranges::find(presets(), config.preset, &Preset::name)->model;
  if (!config.given("model.ffn")) model.ffn = model.hidden * preset.ffn / preset.hidden;
  if (!config.given("model.embedding_dropout") && config.given("model.dropout")) model.embedding_dropout = model.dropout;
  model.derive();

  const bool rotary = model.positions == Positions::rotary;
  const auto fits = [&](int64_t heads) { return model.hidden % (rotary ? 2 * heads : heads) == 0; };
  const std::string choices = those_that(std::min<int64_t>(model.hidden, 128), fits);
  rules.require(fits(model.heads), config.given("model.heads") ? "model.heads" : "model.hidden",
                "model.heads = {} does not divide model.hidden = {}{}. {}.", model.heads, model.hidden,
                rotary ? " into heads of an even size, which rotary positions need" : "",
                choices.empty() ? "Make model.hidden even" : "These do: " + choices);
}

}  // namespace megatrain
