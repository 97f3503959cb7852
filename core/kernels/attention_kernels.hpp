#pragma once

#include "core/kernels/launch.hpp"

// The kernels between the tiled attention's GEMMs. A tile's tensors hold its heads one after another, each with the
// same number of rows: [heads * rows a head, ...].
namespace megatrain {

/// Copies each head's columns of one segment to rows of their own, padded with zeros.
struct SplitHeads {
  Tensor input{};   ///< [length, heads * head_size]
  Tensor output{};  ///< [heads * padded length, head_size]
  DECLARE_KERNEL;
};

/// The reverse, from fp32 sums.
struct JoinHeads {
  Tensor input{};   ///< fp32 [heads * padded length, head_size]
  Tensor output{};  ///< [length, heads * head_size]
  DECLARE_KERNEL;
};

/// The same from transposed sums.
struct JoinTransposed {
  Tensor input{};   ///< fp32 [heads * head_size, length padded to a multiple of 16]
  Tensor output{};  ///< [length, heads * head_size]
  DECLARE_KERNEL;
};

/// Zeroes rows that may have gaps between them.
struct ZeroRows {
  Tensor rows{};
  DECLARE_KERNEL;
};

/// Which scores a tile holds. It has one head from each group that shares a key and a value.
struct Tile {
  int heads = 0;
  int group = 1, member = 0;
  int first_head = 0;  ///< of the first group, in the whole model
  int first_query = 0, first_key = 0;
  int length = 0, key_length = 0;  ///< of the segment; queries and keys past them are padding
  int64_t sample = 0;
  int first_position = 0;
  float scale = 1;
  AttentionMask mask{};
  Dropout dropout{};

  /// The place of one of its heads among all the heads of its groups.
  constexpr int head(int index) const { return index * group + member; }
};

/// One step of the online softmax: weights relative to the running maximum, and earlier sums rescaled to it.
struct TileSoftmax {
  Tile tile{};
  Tensor scores{};         ///< fp32 [heads * queries, keys]
  Tensor weights{};        ///< the same shape, after dropout and not yet normalised
  Tensor running{};        ///< fp32 [heads * queries, 2]: the largest score and the sum of weights so far
  Tensor weighted{};       ///< fp32 [heads * queries, head_size]: the sum of weighted values so far
  bool continues = false;  ///< whether these queries have had a tile before
  DECLARE_KERNEL;
};

/// Normalises a tile of queries once it has seen every key.
struct FinishQueries {
  Tile tile{};
  Tensor running{}, weighted{};
  Tensor output{};    ///< [length, heads * head_size]
  Tensor log_sums{};  ///< fp32 [length, heads]
  DECLARE_KERNEL;
};

/// For each query and head, what the softmax's backward pass needs of the whole row.
struct SummarizeQueries {
  Tensor output{}, d_output{};  ///< [length, heads * head_size]
  Tensor log_sums{};            ///< fp32 [length, heads]
  Tensor summaries{};           ///< fp32 [heads * length, 2]: the log sum, and output . d_output
  DECLARE_KERNEL;
};

/// Computes a tile's weights again, and the gradient of its unscaled scores.
struct TileSoftmaxBackward {
  Tile tile{};
  Tensor scores{}, d_weights{};  ///< fp32 [heads * queries, keys]
  Tensor summaries{};
  Tensor weights{}, d_scores{};
  DECLARE_KERNEL;
};

}  // namespace megatrain
