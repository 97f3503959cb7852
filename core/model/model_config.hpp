#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "core/tensor.hpp"

namespace megatrain {

enum class Objective : uint8_t {
  masked,  ///< an encoder
  causal,  ///< a decoder
  seq2seq  ///< both, joined by cross-attention
};

/// The published architecture that a model descends from. It decides the initial weights, and what `export` writes.
enum class Family : uint8_t { bert, roberta, esm, gpt2, gpt_neo, fairseq_lm, llama, bart };

enum class NormPlacement : uint8_t {
  pre,  ///< before each branch, and once after the last layer
  post  ///< after each residual sum, and once after the embeddings
};

enum class NormKind : uint8_t { layer, rms };
enum class Positions : uint8_t { learned, sinusoidal, rotary };
enum class Activation : uint8_t { gelu, gelu_tanh, relu, swiglu };

/// Which linear layers of a block have a bias.
enum class Biases : uint8_t { all, not_qkv, none };

/// Which earlier keys a causal query sees.
enum class AttentionSpan : uint8_t {
  global,
  local,   ///< the last `window`, its own included
  chunked  ///< those in its own fixed chunk of `window`, and the first 16
};

/// Llama 3's stretch of the slow rotary frequencies.
struct RotaryScaling {
  double factor = 1;  ///< 1 is none
  double low_frequency = 1;
  double high_frequency = 4;
  int64_t original_context = 8192;
};

/// Token ids with a role. One that the vocabulary lacks is -1.
struct SpecialIds {
  int64_t begin = -1;
  int64_t end = -1;
  int64_t pad = -1;
  int64_t mask = -1;
  int64_t decoder_start = -1;  ///< seq2seq: the decoder's first input
};

/// The settings of the one transformer. Those that default to 0 and follow from others are set by `derive`.
struct ModelConfig {
  Family family = Family::roberta;
  Objective objective = Objective::masked;

  int64_t layers = 0;          ///< seq2seq: the decoder's
  int64_t encoder_layers = 0;  ///< seq2seq only
  int64_t hidden = 0;
  int64_t heads = 0;
  int64_t kv_heads = 0;
  int64_t head_size = 0;
  int64_t ffn = 0;
  int64_t vocab = 0;
  int64_t source_vocab = 0;  ///< seq2seq: the rows of the encoder's own token table, or 0 if it shares the decoder's
  int64_t context = 0;       ///< the longest sequence that learned positions cover, and the default sample length

  double dropout = 0;  ///< on residual branches
  double embedding_dropout = 0;
  double attention_dropout = 0;
  double activation_dropout = 0;

  NormPlacement norms = NormPlacement::post;
  NormKind norm = NormKind::layer;
  double norm_epsilon = 1e-5;
  Activation activation = Activation::gelu;
  Biases biases = Biases::all;

  Positions positions = Positions::learned;
  int64_t position_offset = 0;  ///< rows of the table before position 0
  double rotary_base = 10000;
  RotaryScaling rotary_scaling{};
  DType rotary_precision = DType::fp32;  ///< what the frequencies are rounded to
  int64_t token_types = 0;               ///< rows of that table; every token has type 0
  bool token_dropout = false;            ///< ESM's: masks embed as zero, and each sequence is rescaled
  bool scale_embedding = false;          ///< by sqrt(hidden)
  bool tied = true;                      ///< the output layer is the token table

  std::vector<AttentionSpan> attention{AttentionSpan::global};  ///< repeats over the layers
  int64_t window = 256;
  bool scale_scores = true;  ///< by 1 / sqrt(head_size)

  SpecialIds special{};

  void derive() {
    if (kv_heads == 0) kv_heads = heads;
    if (head_size == 0) head_size = hidden / heads;
    if (encoder_layers == 0 && objective == Objective::seq2seq) encoder_layers = layers;
  }

  int64_t all_layers() const { return encoder_layers + layers; }
  AttentionSpan span_of(int64_t layer) const { return attention[layer % std::ssize(attention)]; }
  /// The row of a token table that starts as zeros and takes no gradient from a lookup, or -1.
  int64_t padding_row() const { return family == Family::gpt2 || family == Family::gpt_neo ? -1 : special.pad; }
};

struct Preset {
  std::string_view name;
  ModelConfig model;
};

std::span<const Preset> presets();

}  // namespace megatrain
