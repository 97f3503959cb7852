#pragma once

#include "core/kernels/launch.hpp"

// The kernels around cuDNN's attention. Its graphs are built for a rounded-up number of segments, of which those past
// the real ones are empty.
namespace megatrain {

/// Says where each segment lies, in the form that cuDNN reads.
struct DescribeSegments {
  Tensor segment_starts{}, key_starts{};  ///< int32 [real segments + 1]
  Tensor query_lengths{}, key_lengths{};  ///< int32 [segments]
  /// int64 [segments + 1]: the elements, not rows, before each segment and after the last. A gradient shares its
  /// tensor's, and the value the key's.
  Tensor query_offsets{}, key_offsets{}, output_offsets{}, log_sum_offsets{};
  int64_t query_stride = 0, key_stride = 0, output_stride = 0, log_sum_stride = 0;
  DECLARE_KERNEL;
};

/// Starts cuDNN's generator afresh for each site, micro-batch and tensor rank, and alike in both passes.
struct SeedDropout {
  RandomKey key{};
  int64_t first_sample = 0;
  int first_position = 0, first_head = 0;
  Tensor seed{}, offset{};  ///< int64 [1]
  DECLARE_KERNEL;
};

/// Copies the log sums to or from a padded form, whose padding it makes zero.
struct MoveLogSums {
  Tensor segment_starts{};  ///< int32 [real segments + 1]
  Tensor log_sums{};        ///< fp32 [rows, heads]
  Tensor padded{};          ///< fp32 [segments * heads, longest]
  bool to_padded = false;
  DECLARE_KERNEL;
};

}  // namespace megatrain
