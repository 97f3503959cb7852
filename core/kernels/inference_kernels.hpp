#pragma once

#include "core/kernels/launch.hpp"

// What only a trained model's use needs.
namespace megatrain {

/// Lists of integers, end to end.
struct Lists {
  Tensor starts;  ///< int32 [lists + 1]
  Tensor values;  ///< int32

  constexpr int64_t count() const { return starts.cols - 1; }
  constexpr int size(int64_t list) const { return starts.as<int32_t>()[list + 1] - starts.as<int32_t>()[list]; }
  constexpr const int32_t* operator[](int64_t list) const { return values.as<int32_t>() + starts.as<int32_t>()[list]; }
};

/// One layer's kept keys and values. A token has one slot, and a head's slots lie together, so that reading streams.
struct KeptTokens {
  Tensor keys, values;  ///< [kv_heads * slots, head_size]
  int64_t slots = 0;
};

struct KeepTokens {
  Tensor key, value;  ///< [rows, kv_heads * head_size]
  Tensor slots;       ///< int32: one for each of the first rows
  KeptTokens kept;
  DECLARE_KERNEL;
};

/// Attention of one query a sequence, its last token, to kept tokens. Rows without a sequence come out as zero.
struct AttendToKept {
  Tensor query, output;  ///< [rows, heads * head_size]
  KeptTokens kept;
  Lists slots;     ///< each sequence's, by position
  Tensor weights;  ///< scratch: fp32 [heads * sequences, the longest list]
  int heads = 0;
  int group = 1;  ///< the heads that share a key
  float scale = 1;
  AttentionMask mask{};
  DECLARE_KERNEL;
};

/// What the two kernels below choose from and give. Log-probabilities are the model's own, before any token is banned.
struct TokenChoice {
  Tensor logits;  ///< fp32 [rows, vocab]; they are overwritten
  Lists banned;   ///< one a row
  Tensor ids;     ///< int32 [rows, choices]
  /// fp32 [rows, choices]; below `impossible` where no token was left, and NaN where a logit is not finite
  Tensor log_probabilities;

  static constexpr float impossible = -1e30F;
};

/// The likeliest tokens in order, and of equal ones the lowest id first.
struct TakeBestTokens {
  TokenChoice choice;
  DECLARE_KERNEL;
};

/// One token a row from softmax(logits / temperature), cut to the `top_k` likeliest and then to the fewest that hold
/// `top_p` of what is left. Tokens that tie with the last one kept are kept.
struct DrawToken {
  TokenChoice choice;
  float temperature = 1;
  int64_t top_k = 0;  ///< 0 is all
  float top_p = 1;
  RandomKey key{};
  Tensor coordinates;  ///< int64 [rows, 2]: the prompt's number and the position
  DECLARE_KERNEL;
};

/// Each output row is the sum of a range of input rows.
struct SumRowRanges {
  Tensor input;
  Tensor ranges;  ///< int32 [output rows, 2]: the first row and the count
  Tensor output;  ///< fp32
  DECLARE_KERNEL;
};

}  // namespace megatrain
