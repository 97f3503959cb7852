#include "core/model/model_config.hpp"

namespace megatrain {
namespace {

ModelConfig sized(ModelConfig family, int64_t layers, int64_t hidden, int64_t heads, int64_t ffn = 0) {
  family.layers = layers;
  family.hidden = hidden;
  family.heads = heads;
  family.ffn = ffn > 0 ? ffn : 4 * hidden;
  return family;
}

ModelConfig with_dropout(ModelConfig family) {
  family.dropout = family.embedding_dropout = family.attention_dropout = 0.1;
  return family;
}

std::vector<Preset> make_presets() {
  using enum Objective;
  // fairseq's RoBERTa, which has no token types.
  const ModelConfig roberta = with_dropout({.family = Family::roberta, .context = 512, .position_offset = 2});
  const ModelConfig bert =
      with_dropout({.family = Family::bert, .context = 512, .norm_epsilon = 1e-12, .token_types = 2});
  const ModelConfig protbert{.family = Family::bert, .context = 40000, .norm_epsilon = 1e-12, .token_types = 2};
  const ModelConfig esm2{.family = Family::esm,
                         .context = 1024,
                         .norms = NormPlacement::pre,
                         .positions = Positions::rotary,
                         .token_dropout = true};
  const ModelConfig megatron_gpt =
      with_dropout({.family = Family::gpt2, .objective = causal, .context = 1024, .norms = NormPlacement::pre});
  ModelConfig gpt2 = megatron_gpt;
  gpt2.activation = Activation::gelu_tanh;
  const ModelConfig fairseq_lm = with_dropout({.family = Family::fairseq_lm,
                                               .objective = causal,
                                               .context = 1024,
                                               .norms = NormPlacement::pre,
                                               .positions = Positions::sinusoidal,
                                               .position_offset = 2,
                                               .scale_embedding = true});
  const ModelConfig gpt_neo{.family = Family::gpt_neo,
                            .objective = causal,
                            .context = 2048,
                            .norms = NormPlacement::pre,
                            .activation = Activation::gelu_tanh,
                            .biases = Biases::not_qkv,
                            .attention = {AttentionSpan::global, AttentionSpan::local},
                            .scale_scores = false};
  const ModelConfig bart{.family = Family::bart,
                         .objective = seq2seq,
                         .context = 1024,
                         .dropout = 0.1,
                         .embedding_dropout = 0.1,
                         .position_offset = 2};
  const ModelConfig llama3{.family = Family::llama,
                           .objective = causal,
                           .kv_heads = 8,
                           .context = 8192,
                           .norms = NormPlacement::pre,
                           .norm = NormKind::rms,
                           .activation = Activation::swiglu,
                           .biases = Biases::none,
                           .positions = Positions::rotary,
                           .rotary_base = 500000,
                           .tied = false};
  return {{"roberta-base", sized(roberta, 12, 768, 12)},
          {"roberta-large", sized(roberta, 24, 1024, 16)},
          {"bert-base", sized(bert, 12, 768, 12)},
          {"protbert", sized(protbert, 30, 1024, 16)},
          {"esm2-8m", sized(esm2, 6, 320, 20)},
          {"esm2-35m", sized(esm2, 12, 480, 20)},
          {"esm2-150m", sized(esm2, 30, 640, 20)},
          {"esm2-650m", sized(esm2, 33, 1280, 20)},
          {"esm2-3b", sized(esm2, 36, 2560, 40)},
          {"esm2-15b", sized(esm2, 48, 5120, 40)},
          {"gpt2", sized(gpt2, 12, 768, 12)},
          {"gpt2-medium", sized(gpt2, 24, 1024, 16)},
          {"gpt2-large", sized(gpt2, 36, 1280, 20)},
          {"gpt2-xl", sized(gpt2, 48, 1600, 25)},
          {"megatron-gpt", sized(megatron_gpt, 24, 1024, 16)},
          {"megatron-11b", sized(fairseq_lm, 72, 3072, 32, 18432)},
          {"gpt-neo-1.3b", sized(gpt_neo, 24, 2048, 16)},
          {"bart-base", sized(bart, 6, 768, 12)},
          {"bart-large", sized(bart, 12, 1024, 16)},
          {"llama3-8b", sized(llama3, 32, 4096, 32, 14336)}};
}

}  // namespace

std::span<const Preset> presets() {
  static const std::vector<Preset> table = make_presets();
  return table;
}

}  // namespace megatrain
