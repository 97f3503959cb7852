#pragma once

#include "core/kernels/launch.hpp"

// The layers' kernels. A tensor is [rows, width] in the compute precision unless its comment says otherwise.
namespace megatrain {

/// Where each row of a tensor lies in the run, whatever the layout. It keys dropout.
struct RowCoordinates {
  Tensor samples{};    ///< int64 [rows]
  Tensor positions{};  ///< int32 [rows]

  int64_t count() const { return positions.cols; }
};

/// to = from, where at least one of them is fp32.
struct Convert {
  Tensor from{}, to{};
  DECLARE_KERNEL;
};

/// output = residual + dropout(branch + bias). `bias` and `residual` may be absent, and `output` may be an input.
/// With neither, it is also dropout's backward pass.
struct AddResidual {
  Tensor branch{}, bias{}, residual{}, output{};
  Dropout dropout{};
  RowCoordinates coordinates{};
  DECLARE_KERNEL;
};

/// Without a bias it is RMSNorm, which takes the mean to be zero.
struct LayerNorm {
  Tensor input{}, gain{}, bias{}, output{};
  Tensor statistics{};  ///< fp32 [rows, 2]: the mean and the inverse deviation
  float epsilon = 0;
  DECLARE_KERNEL;
};

/// d_input = the norm's input gradient + d_skip, which may be absent.
struct LayerNormBackward {
  Tensor input{}, gain{}, statistics{}, d_output{}, d_skip{}, d_input{};
  bool centered = true;  ///< false for RMSNorm
  DECLARE_KERNEL;
};

/// d_gain += the column sums of d_output times the normalised input, and d_bias += those of d_output.
struct LayerNormGradients {
  Tensor input{}, statistics{}, d_output{};
  Tensor d_gain{}, d_bias{};  ///< fp32 [width]; RMSNorm has no d_bias
  DECLARE_KERNEL;
};

/// sums += the sum of the rows, in an order that does not depend on the threads.
struct AddColumnSums {
  Tensor input{};
  Tensor sums{};  ///< fp32 [width]
  DECLARE_KERNEL;
};

/// Rotates elements i and i + head_size / 2 of each head by their position's angle, in place.
struct Rotate {
  Tensor heads{};      ///< [rows, a multiple of head_size]
  Tensor table{};      ///< fp32 [positions, head_size]: the cosines, then the sines
  Tensor positions{};  ///< int32 [rows]
  bool inverse = false;
  DECLARE_KERNEL;
};

/// output[r] = scales[r] tokens[ids[r]] + position_table[positions[r]] + bias, or zero where the id is negative.
struct Embed {
  Tensor ids{}, positions{};  ///< int32 [rows]
  Tensor scales{};            ///< fp32 [rows]
  Tensor tokens{};
  Range known_ids{};                ///< those that `tokens` has rows for; the others look up zeros
  Tensor position_table{}, bias{};  ///< either may be absent
  Tensor fixed_position_table{};    ///< fp32, in place of the learned one
  Tensor output{};
  DECLARE_KERNEL;
};

/// The rows of a micro-batch sorted by the table row that they looked up, which lets a table's gradient be summed
/// without atomics and in a fixed order. Group g is rows[starts[g] ... starts[g + 1]), which all read row keys[g].
struct RowGroups {
  Tensor keys{}, starts{}, rows{};  ///< int32
};

/// d_table[key] += the sum of scales[r] d_output[r] over the key's group. `scales` may be absent.
struct EmbedBackward {
  RowGroups groups{};
  Tensor scales{}, d_output{};
  Tensor d_table{};  ///< fp32
  DECLARE_KERNEL;
};

/// output[r] = input[indices[r]], or zero where the index is negative.
struct TakeRows {
  Tensor input{};
  Tensor indices{};  ///< int32 [output rows]
  Tensor output{};
  DECLARE_KERNEL;
};

/// total += the sum of `values`.
struct AddToTotal {
  Tensor values{};  ///< fp32 [count]
  Tensor total{};   ///< fp64 [1]
  DECLARE_KERNEL;
};

}  // namespace megatrain
