#pragma once

#include <span>
#include <string_view>

#include "core/range.hpp"

namespace megatrain {

enum class NormPlacement : uint8_t {
  pre,  ///< before each branch, and once after the last layer
  post  ///< after each residual sum, and once after the embeddings
};

enum class Positions : uint8_t { learned, rotary };

/// The settings of the one transformer.
struct ModelConfig {
  int64_t layers = 0;
  int64_t hidden = 0;
  int64_t heads = 0;
  int64_t ffn = 0;
  int64_t vocab = 0;
  int64_t context = 0;  ///< the longest sequence that learned positions cover, and the default sample length
  double dropout = 0;
  double attention_dropout = 0;

  NormPlacement norms = NormPlacement::post;
  float norm_epsilon = 1e-5F;
  Positions positions = Positions::learned;
  int64_t position_offset = 0;  ///< rows of the table before position 0
  int64_t token_types = 0;      ///< rows of that table; every token has type 0
  bool token_dropout = false;   ///< ESM's: masks embed as zero, and each sequence is rescaled
  bool uniform_head = false;    ///< the head's dense layer starts from PyTorch's default, not N(0.02)

  int64_t pad_id = -1;   ///< from the tokenizer; its embedding starts as zero
  int64_t mask_id = -1;  ///< from the tokenizer

  int64_t head_size() const { return hidden / heads; }

  /// The arithmetic of one sequence's forward pass through the layers, in FLOPs.
  double forward_flops(int64_t length) const {
    return 2.0 * static_cast<double>(layers * length) *
           static_cast<double>(hidden * (4 * hidden + 2 * ffn + 2 * length));
  }
};

struct Preset {
  std::string_view name;
  ModelConfig model;
};

std::span<const Preset> presets();

}  // namespace megatrain
