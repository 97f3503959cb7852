#pragma once

#include "core/kernels/launch.hpp"

// These kernels take a table of chunks, each a run of one parameter's elements, so that one launch covers a rank.
namespace megatrain {

constexpr int64_t most_chunk_elements = 8192;

/// An array in the back end's memory.
template <class Entry>
struct Table {
  const Entry* entries = nullptr;
  int64_t count = 0;
};

struct GradientChunk {
  const float* gradient;
  int64_t count;
};

struct SquareGradients {
  Table<GradientChunk> chunks{};
  Tensor squares{};  ///< fp32 [chunks]: each chunk's share of the squared norm
  DECLARE_KERNEL;
};

struct SumByTensor {
  Table<Range> chunks_of_tensor{};
  Tensor values{};  ///< fp32 [rows, chunks]
  Tensor sums{};    ///< fp32 [rows, tensors]
  DECLARE_KERNEL;
};

/// How to read a step's gradient. Kernels read the norm where it lies, so that a GPU need not wait for the host.
struct GradientScale {
  const double* squared_norm = nullptr;  ///< with the loss scale in it
  float unscale = 1;
  float clip_norm = 0;  ///< 0 is none
};

struct ParameterChunk {
  float* master;
  void* weight;  ///< the copy that layers read; in fp32 it is `master`
  const float* gradient;
  float* first_moment;  ///< either is null if the optimizer keeps none
  float* second_moment;
  int32_t count;
  int32_t tensor;  ///< the parameter's number, which is the same on every rank
  bool is_matrix;
  bool is_counted;  ///< true on exactly one of the ranks that hold these elements
};

/// What every update is given. None changes anything if the norm is not finite.
struct Update {
  Table<ParameterChunk> chunks{};
  DType precision = DType::fp32;  ///< of the weights
  GradientScale gradient{};
  float rate = 0;
  float decay_factor = 1;  ///< 1 - rate * weight decay
};

struct AdamMoments {
  float beta1 = 0, beta2 = 0;
  float gain1 = 0, gain2 = 0;  ///< 1 - beta, rounded once
  float epsilon = 0;
  float first_correction = 1;   ///< 1 / the first moment's bias correction
  float second_correction = 1;  ///< 1 / sqrt(the second moment's)
};

struct SgdUpdate {
  Update update{};
  float momentum = 0;
  DECLARE_KERNEL;
};

struct AdamUpdate {
  Update update{};
  AdamMoments moments{};
  DECLARE_KERNEL;
};

/// Advances the moments, and measures each matrix and its step.
struct LambMeasure {
  Update update{};
  AdamMoments moments{};
  float weight_decay = 0;
  Tensor squares{};  ///< fp32 [2, chunks]: of the weights, and of the step
  DECLARE_KERNEL;
};

struct LambUpdate {
  Update update{};
  AdamMoments moments{};
  float weight_decay = 0;
  Tensor squared_norms{};  ///< fp32 [2, tensors]: LambMeasure's squares, summed over chunks and ranks
  DECLARE_KERNEL;
};

/// Adam with a frozen second moment. The chunks' `gradient` holds the new first moment.
struct FrozenAdamUpdate {
  Update update{};
  float epsilon = 0;
  DECLARE_KERNEL;
};

}  // namespace megatrain
