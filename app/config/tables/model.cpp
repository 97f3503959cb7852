#include <numeric>
#include <set>

#include "app/config/tables/tables.hpp"
#include "app/run/saved_model.hpp"

namespace megatrain {
namespace {

constexpr double fine_tuning_rate = 2e-5;

/// Choosing a preset sets the whole model, so this key comes before those that adjust it.
Field preset(Config& config) {
  std::vector<std::string_view> names;
  for (const Preset& one : presets()) names.push_back(one.name);
  Field field = name_among(config.preset, names);
  field.read = [&config, read_name = field.read](const toml::node& node, const fs::path& base) {
    if (!read_name(node, base)) return false;
    if (!config.start) config.model = std::ranges::find(presets(), config.preset, &Preset::name)->model;
    return true;
  };
  return field;
}

/// A list of spans, or one alone.
Field spans(std::vector<AttentionSpan>& member) {
  const auto one = [](AttentionSpan& span) {
    using enum AttentionSpan;
    return choice(span, {{"global", global}, {"local", local}, {"chunked", chunked}});
  };
  return {R"(a list of "global", "local" and "chunked")",
          [one, &member](const toml::node& node, const fs::path& base) {
            const toml::array* list = node.as_array();
            std::vector<AttentionSpan> read(list == nullptr ? 1 : list->size());
            for (size_t i = 0; i < read.size(); ++i) {
              if (!one(read[i]).read(list == nullptr ? node : (*list)[i], base)) return false;
            }
            if (!read.empty()) member = read;
            return !read.empty();
          },
          [one, &member] {
            std::vector<std::string> names;
            names.reserve(member.size());
            for (AttentionSpan& span : member) names.push_back(one(span).write());
            return fmt::format("[{}]", fmt::join(names, ", "));
          }};
}

void resolve_heads(Config& config, Rules& rules) {
  ModelConfig& model = config.model;
  if (!config.given("model.kv_heads")) model.kv_heads = std::gcd(model.heads, model.kv_heads);
  rules.require(model.kv_heads == 0 || model.heads % model.kv_heads == 0, "model.kv_heads",
                "model.kv_heads = {} does not divide model.heads = {}. These do: {}.", model.kv_heads, model.heads,
                those_that(model.heads, [&](int64_t count) { return model.heads % count == 0; }));

  const bool rotary = model.positions == Positions::rotary;
  if (model.head_size > 0) {
    return rules.require(!rotary || model.head_size % 2 == 0, "model.head_size",
                         "model.head_size = {} is odd, and rotary positions need an even size.", model.head_size);
  }
  const auto fits = [&](int64_t heads) { return model.hidden % (rotary ? 2 * heads : heads) == 0; };
  const std::string choices = those_that(std::min<int64_t>(model.hidden, 128), fits);
  rules.require(fits(model.heads), config.given("model.heads") ? "model.heads" : "model.hidden",
                "model.heads = {} does not divide model.hidden = {}{}. {}.", model.heads, model.hidden,
                rotary ? " into heads of an even size, which rotary positions need" : "",
                choices.empty() ? "Make model.hidden even" : "These do: " + choices);
}

/// Refuses a setting that this kind of model has no use for.
void require_use(const Config& config, const ModelConfig& preset, Rules& rules) {
  const ModelConfig& model = config.model;
  const auto only_for = [&](std::string_view models, bool applies, const char* key, bool unchanged) {
    rules.require(applies || unchanged, key, "{} is for {}, and {} is not one.", key, models, config.preset);
  };
  const bool seq2seq = model.objective == Objective::seq2seq;
  only_for("seq2seq models", seq2seq, "model.encoder_layers", model.encoder_layers == 0);
  only_for("seq2seq models", seq2seq, "model.source_vocab", model.source_vocab == 0);
  only_for("masked models", model.objective == Objective::masked, "model.token_dropout", !model.token_dropout);
  only_for("models with a decoder", model.objective != Objective::masked, "model.attention",
           std::ranges::count(model.attention, AttentionSpan::global) == std::ssize(model.attention));
  const bool rotary = model.positions == Positions::rotary;
  const RotaryScaling& scaling = model.rotary_scaling;
  only_for("rotary models", rotary, "model.rotary_base", model.rotary_base == preset.rotary_base);
  only_for("rotary models", rotary, "model.rotary_precision", model.rotary_precision == DType::fp32);
  only_for("rotary models", rotary, "model.rotary_scaling.factor", scaling.factor == 1);
  rules.require(scaling.low_frequency < scaling.high_frequency, "model.rotary_scaling.high_frequency",
                "model.rotary_scaling.high_frequency = {} is not above low_frequency = {}.", scaling.high_frequency,
                scaling.low_frequency);
}

bool shapes_weights(const std::string& key, const ModelConfig& a, const ModelConfig& b) {
  if (key == "model.context") return b.positions == Positions::learned;
  if (key == "model.activation") return a.activation == Activation::swiglu || b.activation == Activation::swiglu;
  return std::set<std::string>{"model.preset", "model.layers",       "model.encoder_layers", "model.hidden",
                               "model.heads",  "model.kv_heads",     "model.head_size",      "model.ffn",
                               "model.vocab",  "model.source_vocab", "model.token_types",    "model.tied"}
      .contains(key);
}

/// The keys were read over the model of model.from. Its values for the others now count as given.
void inherit(Config& config, Rules& rules) {
  if (!config.given("optimizer.lr")) config.schedule.peak = fine_tuning_rate;
  Config start;
  start.preset = config.start->preset();
  start.model = config.start->config();
  if (config.given("model.dropout") && !config.given("model.embedding_dropout"))
    config.model.embedding_dropout = config.model.dropout;
  const std::vector<Key> ours = model_keys(config);
  const std::vector<Key> theirs = model_keys(start);
  for (size_t i = 0; i < ours.size(); ++i) {
    const std::string& key = ours[i].name;
    const std::string value = ours[i].field.write();
    const std::string saved = theirs[i].field.write();
    if (!saved.empty()) config.origins.try_emplace(key, config.where("model.from"));
    rules.require(value == saved || !shapes_weights(key, config.model, start.model), key,
                  "{} = {}, but the model in {} has {}. Remove the key, as model.from sets the shape.", key, value,
                  config.start->path().string(), saved.empty() ? "none" : saved);
  }
}

}  // namespace

std::vector<Key> model_keys(Config& c) {
  using enum OnChange;
  constexpr Derived from_preset{"the preset's"};
  constexpr Derived from_tokenizer{"the tokenizer's"};
  ModelConfig& m = c.model;
  // clang-format off
  return {
    {"model.preset", preset(c), Derived{"none; this or model.from is required"}, refuse,
     "The architecture, and the size that the keys below adjust."},
    {"model.from", path(c.from), Derived{"none"}, nothing,
     "A run folder, checkpoint or Hugging Face folder to start from, in place of a preset. See docs/fine-tuning.md."},
    {"model.layers", integer(m.layers, 1, most_layers), from_preset, refuse, "Transformer blocks; in a seq2seq model, those of each stack."},
    {"model.encoder_layers", integer(m.encoder_layers, 1, most_layers), Derived{"model.layers"}, refuse,
     "Seq2seq: the encoder's blocks, where the stacks differ."},
    {"model.hidden", integer(m.hidden, 1, most_width), from_preset, refuse, "The width of the residual stream."},
    {"model.heads", integer(m.heads, 1, most_heads), from_preset, refuse, "Attention heads."},
    {"model.kv_heads", integer(m.kv_heads, 1, most_heads), Derived{"model.heads; for Llama, the most that divides it and 8"}, refuse,
     "Key and value heads, each shared by a group of query heads."},
    {"model.head_size", integer(m.head_size, 1, most_head_size), Derived{"model.hidden / model.heads"}, refuse, "The width of a head."},
    {"model.ffn", integer(m.ffn, 1, most_ffn), Derived{"model.hidden, in the preset's ratio"}, refuse,
     "The width inside the feed-forward layers."},
    {"model.vocab", integer(m.vocab, 1, most_vocab), Derived{"the tokenizer's or dictionary's size"}, refuse,
     "Rows of the token table. It may be larger than the tokenizer."},
    {"model.source_vocab", integer(m.source_vocab, 1, most_vocab), Derived{"the source dictionary's size, if it is a separate one"},
     refuse, "Seq2seq: rows of the encoder's own token table. Without one it shares the decoder's."},
    {"model.context", integer(m.context, 3, most_tokens), Derived{"the preset's; a learned table grows to data.seq_len"},
     refuse, "Positions in a learned position table, and the default length of a sample in training and inference."},
    {"model.dropout", real(m.dropout, below_one), from_preset, refuse, "On each residual branch."},
    {"model.embedding_dropout", real(m.embedding_dropout, below_one), Derived{"model.dropout"}, refuse, "On the embeddings."},
    {"model.attention_dropout", real(m.attention_dropout, below_one), from_preset, refuse, "On attention weights."},
    {"model.activation_dropout", real(m.activation_dropout, below_one), from_preset, refuse, "Inside the feed-forward layers."},
    {"model.attention", spans(m.attention), from_preset, refuse,
     "What a decoder's query sees, repeating over the layers: all before it, the last model.window tokens, or its own "
     "chunk of model.window tokens and the first 16."},
    {"model.window", integer(m.window, 1, most_tokens), from_preset, refuse, "Of local and chunked attention, in tokens."},
    {"model.activation",
     choice(m.activation, {{"gelu", Activation::gelu}, {"gelu-tanh", Activation::gelu_tanh}, {"relu", Activation::relu},
                           {"swiglu", Activation::swiglu}}),
     from_preset, refuse, "Of the feed-forward layers."},
    {"model.norm_epsilon", real(m.norm_epsilon, {.low = 1e-30, .high = 1}), from_preset, refuse, "Added to a norm's variance."},
    {"model.tied", boolean(m.tied), from_preset, refuse, "Whether the output layer is the token table."},
    {"model.scale_embedding", boolean(m.scale_embedding), from_preset, refuse, "Multiply token embeddings by the root of model.hidden."},
    {"model.scale_scores", boolean(m.scale_scores), from_preset, refuse, "Divide attention scores by the root of model.head_size."},
    {"model.token_types", integer(m.token_types, 0, most_token_types), from_preset, refuse, "Rows of BERT's token-type table. Every token has type 0."},
    {"model.token_dropout", boolean(m.token_dropout), from_preset, refuse, "ESM's: masks embed as zero, and each sequence is rescaled."},
    {"model.rotary_base", real(m.rotary_base, {.low = 1}), from_preset, refuse, "The base of the rotary wavelengths."},
    {"model.rotary_precision", choice(m.rotary_precision, {{"fp32", DType::fp32}, {"bf16", DType::bf16}, {"fp16", DType::fp16}}),
     from_preset, refuse, "What the rotary frequencies are rounded to. The published ESM-2 weights come with fp16's."},
    {"model.rotary_scaling.factor", real(m.rotary_scaling.factor, {.low = 1}), from_preset, refuse,
     "Llama 3's scaling: how much the slow frequencies are stretched. 1 is none."},
    {"model.rotary_scaling.low_frequency", real(m.rotary_scaling.low_frequency, positive), from_preset, refuse,
     "A frequency with fewer turns than this in the original context is stretched in full."},
    {"model.rotary_scaling.high_frequency", real(m.rotary_scaling.high_frequency, positive), from_preset, refuse,
     "One with more turns than this is left alone."},
    {"model.rotary_scaling.original_context", integer(m.rotary_scaling.original_context, 1, most_tokens), from_preset, refuse,
     "The context before the stretch."},
    {"model.special.begin", integer(m.special.begin, 0, most_vocab), from_tokenizer, refuse, "The id that begins a sequence, unless the tokenizer adds its own."},
    {"model.special.end", integer(m.special.end, 0, most_vocab), from_tokenizer, refuse, "The id that ends a document. In masked and seq2seq samples, one that the tokenizer adds takes its place."},
    {"model.special.pad", integer(m.special.pad, 0, most_vocab), from_tokenizer, refuse, "The padding id. No sample is padded."},
    {"model.special.mask", integer(m.special.mask, 0, most_vocab), from_tokenizer, refuse, "The id that hides a masked model's target."},
    {"model.special.decoder_start", integer(m.special.decoder_start, 0, most_vocab), Derived{"model.special.end"}, refuse,
     "Seq2seq: the decoder's first input."},
  };
  // clang-format on
}

void resolve_model(Config& config, Rules& rules) {
  rules.require(config.given("model.preset") || config.given("model.from"), "model.preset",
                "model.preset is required, such as \"esm2-8m\" or \"gpt2\", or else model.from.");
  if (config.preset.empty()) return;
  if (config.start) inherit(config, rules);
  ModelConfig& model = config.model;
  const ModelConfig& preset = std::ranges::find(presets(), config.preset, &Preset::name)->model;
  if (!config.given("model.ffn")) model.ffn = model.hidden * preset.ffn / preset.hidden;
  if (!config.given("model.embedding_dropout")) model.embedding_dropout = model.dropout;
  resolve_heads(config, rules);
  require_use(config, preset, rules);
  model.derive();
}

}  // namespace megatrain
