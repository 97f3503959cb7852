#include "io/hub/hub_config.hpp"

#include <fmt/ranges.h>

#include <array>

#include "core/error.hpp"
#include "core/model/limits.hpp"
#include "io/hub/config_keys.hpp"

namespace megatrain {
namespace {

using nlohmann::json;

constexpr const char* own_special_ids_key = "megatrain_own_special_ids";

void token_ids(ConfigKeys& keys, ModelConfig& m, const SpecialIds& usual) {
  keys.token("bos_token_id", m.special.begin, usual.begin, m.vocab);
  keys.token("eos_token_id", m.special.end, usual.end, m.vocab);
  keys.token("pad_token_id", m.special.pad, usual.pad, m.vocab);
  if (m.objective == Objective::masked) keys.token("mask_token_id", m.special.mask, usual.mask, m.vocab);
  if (m.objective == Objective::seq2seq)
    keys.token("decoder_start_token_id", m.special.decoder_start, usual.decoder_start, m.vocab);
}

void heads(ConfigKeys& keys, const char* key, ModelConfig& m, int64_t usual) {
  keys.count(key, m.heads, usual, most_heads);
  keys.require(m.hidden % m.heads == 0, key, fmt::format("a divisor of the width, {}", m.hidden));
}

void encoder(ConfigKeys& keys, ModelConfig& m, int64_t usual_vocab) {
  keys.count("vocab_size", m.vocab, usual_vocab, most_vocab);
  keys.count("num_hidden_layers", m.layers, 12, most_layers);
  keys.count("hidden_size", m.hidden, 768, most_width);
  heads(keys, "num_attention_heads", m, 12);
  keys.count("intermediate_size", m.ffn, 3072, most_ffn);
  keys.chance("hidden_dropout_prob", m.dropout, 0.1);
  keys.chance("attention_probs_dropout_prob", m.attention_dropout, 0.1);
  keys.epsilon("layer_norm_eps", m.norm_epsilon, 1e-12);
  keys.only("is_decoder", false);
}

void post_norm_encoder(ConfigKeys& keys, ModelConfig& m, int64_t usual_vocab, const SpecialIds& usual_ids) {
  encoder(keys, m, usual_vocab);
  m.embedding_dropout = m.dropout;
  token_ids(keys, m, usual_ids);
  keys.count("type_vocab_size", m.token_types, 2, most_token_types);
  keys.activation("hidden_act", m.activation, "gelu");
  keys.only("position_embedding_type", "absolute");
}

void bert(ConfigKeys& keys, ModelConfig& m) {
  post_norm_encoder(keys, m, 30522, {.pad = 0});
  keys.count("max_position_embeddings", m.context, 512, most_tokens);
}

void roberta(ConfigKeys& keys, ModelConfig& m) {
  post_norm_encoder(keys, m, 50265, {.begin = 0, .end = 2, .pad = 1});
  // Positions start after the pad id, so there must be one, and -1 is one that no token has.
  if (keys.writing()) keys.set("pad_token_id", m.special.pad);
  keys.require(m.special.pad >= 0 || keys.get("pad_token_id") == -1, "pad_token_id", "a token id");
  keys.count("max_position_embeddings", m.context, 512, most_tokens, m.special.pad + 1);
}

void esm(ConfigKeys& keys, ModelConfig& m) {
  encoder(keys, m, 1);
  keys.require(!keys.get("vocab_size").is_null(), "vocab_size", "given");
  token_ids(keys, m, {.end = 2});
  keys.count("max_position_embeddings", m.context, 1026, most_tokens, 2);
  keys.number("rope_theta", m.rotary_base, 10000, 1);
  keys.flag("token_dropout", m.token_dropout, false);
  keys.require(!m.token_dropout || m.special.mask >= 0, "mask_token_id", "a token id, for token_dropout");
  if (keys.writing()) keys.set("position_embedding_type", "rotary");
  keys.only("position_embedding_type", "rotary", "absolute");
  keys.only("emb_layer_norm_before", false);
  keys.only("is_folding_model", false);
  keys.only("head_dim", m.hidden / m.heads);
  keys.require(m.hidden / m.heads % 2 == 0, "num_attention_heads", "one that gives heads of an even size");
}

void gpt2(ConfigKeys& keys, ModelConfig& m) {
  keys.alias("num_hidden_layers", "n_layer");
  keys.alias("hidden_size", "n_embd");
  keys.alias("num_attention_heads", "n_head");
  keys.alias("max_position_embeddings", "n_positions");
  keys.count("vocab_size", m.vocab, 50257, most_vocab);
  keys.count("n_layer", m.layers, 12, most_layers);
  keys.count("n_embd", m.hidden, 768, most_width);
  heads(keys, "n_head", m, 12);
  keys.count("n_inner", m.ffn, 4 * m.hidden, most_ffn);
  keys.count("n_positions", m.context, 1024, most_tokens);
  keys.chance("resid_pdrop", m.dropout, 0.1);
  keys.chance("embd_pdrop", m.embedding_dropout, 0.1);
  keys.chance("attn_pdrop", m.attention_dropout, 0.1);
  keys.activation("activation_function", m.activation, "gelu_new");
  keys.epsilon("layer_norm_epsilon", m.norm_epsilon, 1e-5);
  keys.flag("scale_attn_weights", m.scale_scores, true);
  keys.only("scale_attn_by_inverse_layer_idx", false);
  token_ids(keys, m, {.begin = 50256, .end = 50256});
}

/// [[["global", "local"], 12]] as a list of 24 names. It is empty if the value has another form.
json expand_attention_types(const json& types) {
  json layers = json::array();
  for (const json& run : types) {
    if (!run.is_array() || run.size() != 2 || !run[0].is_array() || !run[1].is_number_unsigned()) return json::array();
    for (uint64_t i = 0; i < run[1] && !run[0].empty() && std::ssize(layers) <= most_layers; ++i)
      layers.insert(layers.end(), run[0].begin(), run[0].end());
  }
  return layers;
}

void attention_types(ConfigKeys& keys, ModelConfig& m) {
  json layers = json::array();
  if (keys.writing()) {
    for (int64_t i = 0; i < m.layers; ++i) layers.push_back(m.span_of(i) == AttentionSpan::local ? "local" : "global");
    return keys.set("attention_types", json::array({json::array({layers, 1})}));
  }
  // Transformers saves the expansion too, and prefers it.
  const bool expanded = !keys.get("attention_layers").is_null();
  const char* key = expanded ? "attention_layers" : "attention_types";
  const json given = keys.get(key).is_null() ? json::parse(R"([[["global", "local"], 12]])") : keys.get(key);
  layers = expanded ? given : expand_attention_types(given);
  const auto is_known = [](const json& name) { return name == "global" || name == "local"; };
  const bool fits =
      layers.is_array() && std::ssize(layers) == m.layers && std::all_of(layers.begin(), layers.end(), is_known);
  if (!keys.require(fits, key, fmt::format(R"("global" or "local" for each of the {} layers)", m.layers))) return;
  auto period = layers.begin() + 1;
  while (!std::equal(period, layers.end(), layers.begin())) ++period;
  m.attention.clear();
  std::transform(layers.begin(), period, std::back_inserter(m.attention),
                 [](const json& name) { return name == "local" ? AttentionSpan::local : AttentionSpan::global; });
}

void gpt_neo(ConfigKeys& keys, ModelConfig& m) {
  keys.alias("num_hidden_layers", "num_layers");
  keys.alias("num_attention_heads", "num_heads");
  keys.count("vocab_size", m.vocab, 50257, most_vocab);
  keys.count("num_layers", m.layers, 24, most_layers);
  keys.count("hidden_size", m.hidden, 2048, most_width);
  heads(keys, "num_heads", m, 16);
  keys.count("intermediate_size", m.ffn, 4 * m.hidden, most_ffn);
  keys.count("max_position_embeddings", m.context, 2048, most_tokens);
  keys.chance("resid_dropout", m.dropout, 0);
  keys.chance("embed_dropout", m.embedding_dropout, 0);
  keys.chance("attention_dropout", m.attention_dropout, 0);
  keys.activation("activation_function", m.activation, "gelu_new");
  keys.epsilon("layer_norm_epsilon", m.norm_epsilon, 1e-5);
  keys.count("window_size", m.window, 256, most_tokens);
  attention_types(keys, m);
  token_ids(keys, m, {.begin = 50256, .end = 50256});
}

/// Transformers 5 saves rope_parameters. rope_theta and rope_scaling are written, as 4 reads those too.
void rotary(ConfigKeys& keys, ModelConfig& m) {
  RotaryScaling& scaling = m.rotary_scaling;
  keys.number("rope_theta", m.rotary_base, 10000, 1);
  keys.only("partial_rotary_factor", 1);
  if (keys.writing() && scaling.factor == 1) return;
  ConfigKeys rope =
      keys.within(keys.writing() || !keys.get("rope_scaling").empty() ? "rope_scaling" : "rope_parameters");
  if (keys.writing()) rope.set("rope_type", "llama3");
  if (!keys.writing()) rope.number("rope_theta", m.rotary_base, m.rotary_base, 1);
  rope.only("partial_rotary_factor", 1);
  rope.only("full_attention", nullptr);
  const char* type = rope.get("rope_type").is_null() ? "type" : "rope_type";
  if (rope.get(type).is_null() || rope.get(type) == "default") return;
  if (!rope.require(rope.get(type) == "llama3", type, R"("default" or "llama3")")) return;
  for (const auto& [key, value] : {std::pair{"factor", &scaling.factor},
                                   {"low_freq_factor", &scaling.low_frequency},
                                   {"high_freq_factor", &scaling.high_frequency}}) {
    rope.number(key, *value, *value, value == &scaling.factor ? 1 : 1e-30);
    rope.require(!rope.get(key).is_null(), key, "given");
  }
  rope.require(scaling.high_frequency > scaling.low_frequency, "high_freq_factor", "above low_freq_factor");
  rope.count("original_max_position_embeddings", scaling.original_context, m.context, most_tokens);
  keys.only("original_max_position_embeddings", scaling.original_context);
}

void llama(ConfigKeys& keys, ModelConfig& m) {
  keys.count("vocab_size", m.vocab, 32000, most_vocab);
  keys.count("num_hidden_layers", m.layers, 32, most_layers);
  keys.count("hidden_size", m.hidden, 4096, most_width);
  heads(keys, "num_attention_heads", m, 32);
  keys.count("num_key_value_heads", m.kv_heads, m.heads, most_heads);
  keys.require(m.heads % m.kv_heads == 0, "num_key_value_heads", fmt::format("a divisor of the {} heads", m.heads));
  keys.count("head_dim", m.head_size, m.hidden / m.heads, most_head_size);
  keys.require(m.head_size % 2 == 0, "head_dim", "even");
  keys.count("intermediate_size", m.ffn, 11008, most_ffn);
  keys.count("max_position_embeddings", m.context, 2048, most_tokens);
  keys.chance("attention_dropout", m.attention_dropout, 0);
  keys.epsilon("rms_norm_eps", m.norm_epsilon, 1e-6);
  if (keys.get("hidden_act") != "swish") keys.only("hidden_act", "silu");
  keys.only("attention_bias", false);
  keys.only("mlp_bias", false);
  rotary(keys, m);
  token_ids(keys, m, {.begin = 1, .end = 2});
}

void bart(ConfigKeys& keys, ModelConfig& m) {
  keys.alias("hidden_size", "d_model");
  keys.count("vocab_size", m.vocab, 50265, most_vocab);
  keys.count("encoder_layers", m.encoder_layers, 12, most_layers);
  keys.count("decoder_layers", m.layers, 12, most_layers);
  keys.count("d_model", m.hidden, 1024, most_width);
  heads(keys, "encoder_attention_heads", m, 16);
  keys.count("encoder_ffn_dim", m.ffn, 4096, most_ffn);
  if (keys.writing()) {
    keys.set("decoder_attention_heads", m.heads);
    keys.set("decoder_ffn_dim", m.ffn);
    keys.set("forced_eos_token_id", nullptr);
  }
  keys.only("decoder_attention_heads", m.heads, 16);
  keys.only("decoder_ffn_dim", m.ffn, 4096);
  keys.count("max_position_embeddings", m.context, 1024, most_tokens);
  keys.chance("dropout", m.dropout, 0.1);
  m.embedding_dropout = m.dropout;
  keys.chance("attention_dropout", m.attention_dropout, 0);
  keys.chance("activation_dropout", m.activation_dropout, 0);
  keys.activation("activation_function", m.activation, "gelu");
  keys.flag("scale_embedding", m.scale_embedding, false);
  keys.only("encoder_layerdrop", 0);
  keys.only("decoder_layerdrop", 0);
  keys.only("is_encoder_decoder", true);
  // Early versions of Transformers kept mBART, Marian and Pegasus under this type.
  for (const char* key : {"normalize_before", "add_final_layer_norm", "static_position_embeddings"})
    keys.only(key, false);
  keys.only("normalize_embedding", true);
  token_ids(keys, m, {.begin = 0, .end = 2, .pad = 1, .decoder_start = 2});
}

struct HubModel {
  Family family;
  std::string_view type, architecture;
  void (*bind)(ConfigKeys&, ModelConfig&);
};

constexpr std::array<HubModel, 7> hub_models{{{Family::bert, "bert", "BertForMaskedLM", bert},
                                              {Family::roberta, "roberta", "RobertaForMaskedLM", roberta},
                                              {Family::esm, "esm", "EsmForMaskedLM", esm},
                                              {Family::gpt2, "gpt2", "GPT2LMHeadModel", gpt2},
                                              {Family::gpt_neo, "gpt_neo", "GPTNeoForCausalLM", gpt_neo},
                                              {Family::llama, "llama", "LlamaForCausalLM", llama},
                                              {Family::bart, "bart", "BartForConditionalGeneration", bart}}};

const HubModel& hub_model(Family family) { return *std::ranges::find(hub_models, family, &HubModel::family); }

void bind_model(ConfigKeys& keys, ModelConfig& m) {
  hub_model(m.family).bind(keys, m);
  keys.flag("tie_word_embeddings", m.tied, m.family != Family::llama);
  keys.only("add_cross_attention", false);
  if (m.objective != Objective::seq2seq) keys.only("is_causal", m.objective == Objective::causal);
  keys.only("pruned_heads", json::object());
  keys.only("quantization_config", nullptr);
  keys.only("auto_map", nullptr);  // the folder's own Python defines the model
}

/// The keys in which two models of one family and size would compute differently.
std::vector<std::string_view> differences(const ModelConfig& a, const ModelConfig& b) {
  bool same_spans = true;
  for (int64_t layer = 0; layer < a.layers; ++layer) same_spans &= a.span_of(layer) == b.span_of(layer);
  const bool rotary = a.positions == Positions::rotary;
  std::vector<std::string_view> keys;
  for (const auto& [key, same] :
       {std::pair{"model.kv_heads", a.kv_heads == b.kv_heads},
        {"model.head_size", a.head_size == b.head_size},
        {"model.source_vocab", a.source_vocab == 0 || a.source_vocab == b.vocab},
        {"model.activation", a.activation == b.activation},
        {"model.norm_epsilon", a.norm_epsilon == b.norm_epsilon},
        {"model.rotary_scaling", !rotary || a.rotary_scaling.factor == b.rotary_scaling.factor},
        {"model.rotary_precision", a.family == Family::esm || a.rotary_precision == DType::fp32},
        {"model.token_types", a.token_types == b.token_types},
        {"model.token_dropout", a.token_dropout == b.token_dropout},
        {"model.scale_scores", a.scale_scores == b.scale_scores},
        {"model.attention", same_spans}}) {
    if (!same) keys.emplace_back(key);
  }
  return keys;
}

}  // namespace

Preset read_hub_config(std::string_view text, std::string_view file) {
  json object = parse_json_object(text, file);
  const json type = object.value("model_type", json());
  const auto* const kind =
      std::ranges::find(hub_models, type.is_string() ? type.get<std::string>() : "", &HubModel::type);
  if (kind == hub_models.end()) {
    std::vector<std::string_view> types;
    std::ranges::transform(hub_models, std::back_inserter(types), &HubModel::type);
    throw InputError("{}: model_type = {} is not supported. These are: {}.", file, brief(type), fmt::join(types, ", "));
  }
  const auto of_family = [&](const Preset& preset) { return preset.model.family == kind->family; };
  Preset result = *std::ranges::find_if(presets(), of_family);
  ModelConfig& model = result.model;
  std::vector<std::string> errors;
  ConfigKeys keys(object, false, errors);
  bind_model(keys, model);
  if (!errors.empty()) throw InputError("{}: {}", file, fmt::join(errors, fmt::format("\n{}: ", file)));
  model.derive();

  const auto sized = std::ranges::find_if(presets(), [&](const Preset& preset) {
    return of_family(preset) && preset.model.layers == model.layers && preset.model.hidden == model.hidden;
  });
  if (sized != presets().end()) result.name = sized->name;
  return result;
}

bool has_own_special_ids(std::string_view text) { return json::parse(text)[own_special_ids_key] == true; }

ModelConfig transformers_form(const ModelConfig& model, std::string_view origin) {
  ModelConfig form = model;
  if (model.family == Family::fairseq_lm) {
    form.family = Family::gpt2;
    form.positions = Positions::learned;
    form.position_offset = 0;
  }
  if (model.family == Family::bert || model.family == Family::roberta)
    form.token_types = std::max<int64_t>(model.token_types, 1);
  if (model.scale_embedding && model.family != Family::bart) form.scale_embedding = form.tied = false;
  // Transformers' BART ties all three tables or none.
  if (model.source_vocab > 0) form.tied = false;
  if (model.family == Family::bart && model.source_vocab == 0 && !model.tied) form.source_vocab = model.vocab;

  const std::string file = fmt::format("{}: cannot be exported, as in its config.json", origin);
  const auto keys = differences(form, read_hub_config(write_hub_config(form, DType::fp32), file).model);
  if (keys.empty()) return form;
  throw InputError("{}: cannot be exported, as Transformers' {} has nothing like its {}.", origin,
                   hub_model(form.family).architecture, fmt::join(keys, " or its "));
}

std::string write_hub_config(const ModelConfig& model, DType dtype, bool own_special_ids) {
  const HubModel& kind = hub_model(model.family);
  json object = {{"model_type", kind.type},
                 {"architectures", json::array({kind.architecture})},
                 {"dtype", dtype == DType::fp16   ? "float16"
                           : dtype == DType::bf16 ? "bfloat16"
                                                  : "float32"}};
  std::vector<std::string> errors;
  ConfigKeys keys(object, true, errors);
  ModelConfig copy = model;
  bind_model(keys, copy);
  if (own_special_ids) object[own_special_ids_key] = true;
  return object.dump(2) + "\n";
}

std::string write_generation_config(const ModelConfig& model) {
  json object = json::object();
  std::vector<std::string> errors;
  ConfigKeys keys(object, true, errors);
  ModelConfig copy = model;
  token_ids(keys, copy, {});
  return object.dump(2) + "\n";
}

}  // namespace megatrain
