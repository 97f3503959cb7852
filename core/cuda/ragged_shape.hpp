#pragma once

#include <bit>

#include "core/backend/operations.hpp"

namespace megatrain {

/// All that a cuDNN attention graph depends on. Building one is slow, so the sizes that vary are powers of two.
struct RaggedShape {
  RaggedShape(const Attention& attention, int gpu_capability)
      : dtype(attention.query.dtype),
        heads(attention.heads),
        head_size(attention.head_size()),
        segments(bucket(std::ssize(attention.segments), 8)),
        longest(bucket(attention.segments.empty() ? 0 : attention.segments.front().rows.count, 128)),
        rows(bucket(attention.query.rows, 1024)),
        scale(attention.scale),
        dropout(attention.dropout.rate),
        capability(gpu_capability) {}

  int64_t width() const { return heads * head_size; }
  /// The backward kernels of these GPUs read log sums only as [segments, heads, longest].
  bool pads_log_sums() const { return capability / 10 == 8 || capability / 10 == 12; }

  auto operator<=>(const RaggedShape&) const = default;  // NOLINT(modernize-use-nullptr)

  DType dtype;
  int64_t heads, head_size;
  int64_t segments, longest, rows;  ///< at least the real ones
  float scale, dropout;
  int capability;

 private:
  static int64_t bucket(int64_t size, int64_t least) {
    return static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(std::max(size, least))));
  }
};

/// Why cuDNN need not even be asked, or nothing.
inline std::string_view unfit_for_cudnn(const Attention& attention) {
  const int64_t width = attention.query.cols;
  if (attention.query.dtype == DType::fp32) return "cuDNN has no fp32 attention";
  if (attention.head_size() % 8 != 0) return "cuDNN needs a head size that is a multiple of 8";
  // An input and its gradient share one table of offsets.
  if (attention.query.stride != 3 * width || attention.output.stride != width ||
      attention.log_sums.stride != attention.heads) {
    return "the query, key and value are not packed side by side";
  }
  return {};
}

}  // namespace megatrain
