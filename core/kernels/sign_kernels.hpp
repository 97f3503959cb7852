#pragma once

#include "core/kernels/optimizer_kernels.hpp"

// 1-bit compression: a tensor becomes its signs, 8 to a byte with 1 for negative, and its root mean square.
// The kernels that take a GradientScale change nothing in a skipped step.
namespace megatrain {

/// A run of one tensor's elements, within one rank's part of it.
struct SignChunk {
  float* values;    ///< fp32; between steps, what compression has left over
  float* gradient;  ///< the same elements of this rank's gradient
  int64_t signs;    ///< these two are offsets in bytes into the messages
  int64_t scale;
  float inverse_size;  ///< 1 / the elements that share the scale
  int32_t count;
  int32_t tensor;
  bool writes_scale;  ///< true for one of the chunks that have this `scale` offset
};

struct ScaleValues {
  Table<SignChunk> chunks{};
  float factor = 1;
  DECLARE_KERNEL;
};

/// values += gain * the unscaled gradient.
struct AddGradient {
  Table<SignChunk> chunks{};
  GradientScale step{};
  float gain = 0;
  Tensor squares{};  ///< fp32 [chunks], of the new values
  DECLARE_KERNEL;
};

/// values += the mean of what the messages decode to.
struct AddMessages {
  Table<SignChunk> chunks{};
  GradientScale step{};
  Tensor messages{};  ///< bytes [ranks, message]; the chunks' offsets lie within a row
  Tensor squares{};   ///< fp32 [chunks], of the new values
  DECLARE_KERNEL;
};

/// Encodes the values, and takes from them what was encoded.
struct EncodeSigns {
  Table<SignChunk> chunks{};
  GradientScale step{};
  Tensor squared_norms{};  ///< fp32 [tensors]
  Tensor messages{};
  DECLARE_KERNEL;
};

/// gradient = what the messages decode to; values += carried * that.
struct DecodeSigns {
  Table<SignChunk> chunks{};
  GradientScale step{};
  Tensor messages{};
  float carried = 0;
  DECLARE_KERNEL;
};

}  // namespace megatrain
