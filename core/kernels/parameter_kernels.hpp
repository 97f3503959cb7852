#pragma once

#include "core/kernels/launch.hpp"

namespace megatrain {

struct Distribution {
  enum class Kind : uint8_t { constant, normal, uniform };

  Kind kind = Kind::constant;
  float scale = 0;        ///< the constant, the standard deviation, or the bound on either side of zero
  int64_t zero_row = -1;  ///< a row of the logical tensor that starts as zeros
};

/// Fills a rectangle of a logical tensor, each element as a function of the key and of its place in the whole.
struct Initialize {
  Tensor output{};  ///< fp32
  int64_t first_row = 0, first_column = 0;
  Distribution distribution{};
  RandomKey key{};
  DECLARE_KERNEL;
};

/// A run of one parameter's elements. A table of these lets one launch cover a rank's whole shard.
struct ParameterChunk {
  static constexpr int64_t most_elements = 8192;

  float* master;
  void* weight;  ///< the copy that layers read; in fp32 it is `master`
  const float* gradient;
  float* first_moment;
  float* second_moment;
  int32_t count;
  bool decays;
  bool in_norm;  ///< true on exactly one of the ranks that hold these elements
};

struct SquareGradients {
  Tensor chunks{};   ///< the bytes of a ParameterChunk a row
  Tensor squares{};  ///< fp32 [chunks]: each chunk's share of the squared norm
  DECLARE_KERNEL;
};

/// Unscales, clips and applies the gradient. It reads the norm where it lies, so that a GPU need not wait for the host,
/// and changes nothing if the norm is not finite.
struct AdamWUpdate {
  Tensor chunks{};
  DType precision = DType::fp32;  ///< of the weights
  Tensor squared_norm{};          ///< fp64 [1], of the scaled gradient
  float unscale = 1;
  float clip_norm = 0;  ///< 0 is none
  float beta1 = 0, beta2 = 0;
  float gain1 = 0, gain2 = 0;  ///< 1 - beta, rounded once
  float epsilon = 0;
  float step_size = 0;          ///< the rate over the first moment's bias correction
  float second_correction = 1;  ///< 1 / sqrt(the second moment's bias correction)
  float decay_factor = 1;       ///< 1 - rate * weight decay
  DECLARE_KERNEL;
};

}  // namespace megatrain
