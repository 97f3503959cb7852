#include "io/hub/tensor_names.hpp"

#include <array>

#include "core/error.hpp"

namespace megatrain {
namespace {

/// Pairs of our name and theirs, for a module or for one of its tensors.
using Pairs = std::vector<std::pair<std::string_view, std::string>>;

/// The embedding, blocks and last norm of an encoder or a decoder. Their names are within `prefix`.
struct StackNames {
  std::string prefix;
  Pairs ends;
  std::string_view blocks;
  Pairs block;
};

struct FamilyNames {
  std::string_view base;
  StackNames stack;
  Pairs head;
};

StackNames encoder_names(std::string_view attention_norm, std::string_view feed_forward_norm) {
  return {"",
          {{"embedding/tokens", "embeddings.word_embeddings"},
           {"embedding/positions", "embeddings.position_embeddings"},
           {"embedding/types", "embeddings.token_type_embeddings"},
           {"embedding/norm", "embeddings.LayerNorm"},
           {"final_norm", "encoder.emb_layer_norm_after"}},
          "encoder.layer.",
          {{"attention/query", "attention.self.query"},
           {"attention/key", "attention.self.key"},
           {"attention/value", "attention.self.value"},
           {"attention/output", "attention.output.dense"},
           {"attention/norm", std::string(attention_norm)},
           {"feed_forward/up", "intermediate.dense"},
           {"feed_forward/down", "output.dense"},
           {"feed_forward/norm", std::string(feed_forward_norm)}}};
}

StackNames gpt_names(Pairs attention) {
  attention.insert(attention.end(), {{"attention/norm", "ln_1"},
                                     {"feed_forward/up", "mlp.c_fc"},
                                     {"feed_forward/down", "mlp.c_proj"},
                                     {"feed_forward/norm", "ln_2"}});
  return {"", {{"embedding/tokens", "wte"}, {"embedding/positions", "wpe"}, {"final_norm", "ln_f"}}, "h.", attention};
}

/// A module's four projections under their usual names, and then `others`.
Pairs projections(const std::string& module, const std::string& output, Pairs others = {}) {
  others.insert(others.end(), {{"attention/query", module + "q_proj"},
                               {"attention/key", module + "k_proj"},
                               {"attention/value", module + "v_proj"},
                               {"attention/output", module + output}});
  return others;
}

FamilyNames names_of(Family family) {
  const StackNames post_norm = encoder_names("attention.output.LayerNorm", "output.LayerNorm");
  const Pairs plain_head{{"head/output", "lm_head"}};
  Pairs masked_head{{"head/dense", "lm_head.dense"},
                    {"head/norm", "lm_head.layer_norm"},
                    {"head/output/weight", "lm_head.decoder.weight"},
                    {"head/output/bias", "lm_head.bias"}};
  switch (family) {
    case Family::bert:
      return {"bert.",
              post_norm,
              {{"head/dense", "cls.predictions.transform.dense"},
               {"head/norm", "cls.predictions.transform.LayerNorm"},
               {"head/output", "cls.predictions.decoder"},
               {"head/output/bias", "cls.predictions.bias"}}};
    case Family::roberta:
      masked_head.insert(masked_head.begin(), {"head/output/bias", "lm_head.decoder.bias"});
      return {"roberta.", post_norm, masked_head};
    case Family::esm: return {"esm.", encoder_names("attention.LayerNorm", "LayerNorm"), masked_head};
    case Family::gpt_neo: return {"transformer.", gpt_names(projections("attn.attention.", "out_proj")), plain_head};
    case Family::llama:
      return {"model.",
              {"",
               {{"embedding/tokens", "embed_tokens"}, {"final_norm", "norm"}},
               "layers.",
               projections("self_attn.", "o_proj",
                           {{"attention/norm", "input_layernorm"},
                            {"feed_forward/gate", "mlp.gate_proj"},
                            {"feed_forward/up", "mlp.up_proj"},
                            {"feed_forward/down", "mlp.down_proj"},
                            {"feed_forward/norm", "post_attention_layernorm"}})},
              plain_head};
    case Family::bart:
      return {"model.",
              {"decoder.",
               {{"embedding/tokens", "embed_tokens"},
                {"embedding/positions", "embed_positions"},
                {"embedding/norm", "layernorm_embedding"}},
               "layers.",
               projections("self_attn.", "out_proj",
                           {{"attention/norm", "self_attn_layer_norm"},
                            {"cross_attention/query", "encoder_attn.q_proj"},
                            {"cross_attention/key", "encoder_attn.k_proj"},
                            {"cross_attention/value", "encoder_attn.v_proj"},
                            {"cross_attention/output", "encoder_attn.out_proj"},
                            {"cross_attention/norm", "encoder_attn_layer_norm"},
                            {"feed_forward/up", "fc1"},
                            {"feed_forward/down", "fc2"},
                            {"feed_forward/norm", "final_layer_norm"}})},
              plain_head};
    default:
      return {"transformer.",
              gpt_names({{"attention/query", "attn.c_attn"},
                         {"attention/key", "attn.c_attn"},
                         {"attention/value", "attn.c_attn"},
                         {"attention/output", "attn.c_proj"}}),
              plain_head};
  }
}

bool remove_prefix(std::string_view& name, std::string_view prefix) {
  const bool found = name.starts_with(prefix);
  if (found) name.remove_prefix(prefix.size());
  return found;
}

std::vector<std::string> look_up(const Pairs& pairs, std::string_view name, const std::string& prefix) {
  const size_t slash = name.rfind('/');
  std::vector<std::string> names;
  for (const auto& [ours, theirs] : pairs) {
    if (ours == name) names.push_back(prefix + theirs);
    if (ours == name.substr(0, slash)) names.push_back(fmt::format("{}{}.{}", prefix, theirs, name.substr(slash + 1)));
  }
  return names;
}

std::vector<std::string> their_names(Family family, std::string_view name) {
  const auto [base, stack, head] = names_of(family);
  if (name.starts_with("head/")) return look_up(head, name, "");
  const std::string prefix = fmt::format("{}{}", base, remove_prefix(name, "encoder/") ? "encoder." : stack.prefix);
  if (remove_prefix(name, "layers/")) {
    const size_t slash = name.find('/');
    return look_up(stack.block, name.substr(slash + 1),
                   fmt::format("{}{}{}.", prefix, stack.blocks, name.substr(0, slash)));
  }
  std::vector<std::string> names = look_up(stack.ends, name, prefix);
  if (family == Family::bart && name == token_table) names.emplace_back("model.shared.weight");
  return names;
}

}  // namespace

Rectangle HubTensor::theirs(const Rectangle& ours) const {
  Rectangle box = transposed ? Rectangle{ours.cols, ours.rows} : ours;
  box.rows.first += first_row;
  box.cols.first += first_column;
  return box;
}

Rectangle HubTensor::ours(const Rectangle& theirs) const {
  Rectangle box = theirs;
  box.rows.first -= first_row;
  box.cols.first -= first_column;
  return transposed ? Rectangle{box.cols, box.rows} : box;
}

HubTensor hub_tensor(const ModelConfig& model, const Parameter& parameter) {
  HubTensor tensor{their_names(model.family, parameter.name), {parameter.cols}};
  if (tensor.names.empty()) throw Failure("{} has no name in Transformers.", parameter.name);
  if (parameter.is_matrix()) tensor.shape = {parameter.rows, parameter.cols};
  if (model.family == Family::roberta && parameter.name == position_table) {
    tensor.first_row = model.special.pad + 1 - model.position_offset;  // their positions start after the pad id
    tensor.shape[0] += tensor.first_row;
  }
  if (model.family != Family::gpt2 || !parameter.name.starts_with("layers/")) return tensor;

  // Its Conv1D layers are [inputs, outputs], and one of them gives query, key and value side by side.
  tensor.transposed = parameter.is_matrix();
  std::ranges::reverse(tensor.shape);
  constexpr std::array fused{"/query/", "/key/", "/value/"};
  for (int64_t part = 0; part < std::ssize(fused); ++part) {
    if (parameter.name.find(fused.at(part)) == std::string::npos) continue;
    tensor.first_column = part * tensor.cols();
    tensor.shape.back() *= std::ssize(fused);
  }
  return tensor;
}

std::vector<std::string> frequency_buffers(const ModelConfig& model) {
  std::vector<std::string> names;
  for (int64_t layer = 0; model.family == Family::esm && layer < model.layers; ++layer)
    names.push_back(fmt::format("esm.encoder.layer.{}.attention.self.rotary_embeddings.inv_freq", layer));
  return names;
}

std::string plain_name(Family family, std::string_view name) {
  remove_prefix(name, names_of(family).base);
  const std::string module(name.substr(0, name.rfind('.')));
  return name.ends_with(".gamma") ? module + ".weight" : name.ends_with(".beta") ? module + ".bias" : std::string(name);
}

bool is_block_weight(Family family, std::string_view name) {
  for (const char* buffer : {".attn.bias", ".attention.bias", ".masked_bias", ".inv_freq"}) {
    if (name.ends_with(buffer)) return false;
  }
  const StackNames stack = names_of(family).stack;
  if (family == Family::bart && !remove_prefix(name, stack.prefix)) remove_prefix(name, "encoder.");
  return name.starts_with(stack.blocks);
}

}  // namespace megatrain
