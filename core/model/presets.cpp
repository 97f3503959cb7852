#include <array>

#include "core/model/model_config.hpp"

namespace megatrain {
namespace {

constexpr ModelConfig sized(ModelConfig family, int64_t layers, int64_t hidden, int64_t heads) {
  family.layers = layers;
  family.hidden = hidden;
  family.heads = heads;
  family.ffn = 4 * hidden;
  return family;
}

// fairseq's RoBERTa, which has no token types.
constexpr ModelConfig roberta{
    .context = 512, .dropout = 0.1, .attention_dropout = 0.1, .position_offset = 2, .uniform_head = true};
constexpr ModelConfig bert{
    .context = 512, .dropout = 0.1, .attention_dropout = 0.1, .norm_epsilon = 1e-12F, .token_types = 2};
constexpr ModelConfig protbert{.context = 40000, .norm_epsilon = 1e-12F, .token_types = 2};
constexpr ModelConfig esm2{
    .context = 1024, .norms = NormPlacement::pre, .positions = Positions::rotary, .token_dropout = true};

constexpr std::array table{
    Preset{"roberta-base", sized(roberta, 12, 768, 12)}, Preset{"roberta-large", sized(roberta, 24, 1024, 16)},
    Preset{"bert-base", sized(bert, 12, 768, 12)},       Preset{"protbert", sized(protbert, 30, 1024, 16)},
    Preset{"esm2-8m", sized(esm2, 6, 320, 20)},          Preset{"esm2-35m", sized(esm2, 12, 480, 20)},
    Preset{"esm2-150m", sized(esm2, 30, 640, 20)},       Preset{"esm2-650m", sized(esm2, 33, 1280, 20)},
    Preset{"esm2-3b", sized(esm2, 36, 2560, 40)},        Preset{"esm2-15b", sized(esm2, 48, 5120, 40)},
};

}  // namespace

std::span<const Preset> presets() { return table; }

}  // namespace megatrain
