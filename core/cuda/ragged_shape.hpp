#pragma once

#include <bit>

#include "core/backend/operations.hpp"

namespace megatrain {

/// All that a cuDNN attention graph depends on. Building one is slow, so the sizes that vary are powers of two,
/// and one serves both queries and keys.
struct RaggedShape {
  RaggedShape(const Attention& attention, int gpu_capability)
      : dtype(attention.query.dtype),
        heads(attention.heads),
        kv_heads(attention.kv_heads),
        head_size(attention.head_size()),
        query_stride(attention.query.stride),
        key_stride(attention.key.stride),
        segments(bucket(std::ssize(attention.segments), 8)),
        longest(bucket(longest_of(attention.segments), 128)),
        rows(bucket(std::max(attention.query.rows, attention.key.rows), 1024)),
        causal(attention.mask.causal()),
        window(attention.mask.kind == AttentionMask::Kind::local && attention.mask.window < longest
                   ? attention.mask.window
                   : 0),
        scale(attention.scale),
        dropout(attention.dropout.rate),
        capability(gpu_capability) {}

  int64_t width() const { return heads * head_size; }
  /// The backward kernels of these GPUs read log sums only as [segments, heads, longest].
  bool pads_log_sums() const { return capability / 10 == 8 || capability / 10 == 12; }

  auto operator<=>(const RaggedShape&) const = default;  // NOLINT(modernize-use-nullptr)

  DType dtype;
  int64_t heads, kv_heads, head_size;
  int64_t query_stride, key_stride;
  int64_t segments, longest, rows;  ///< at least the real ones
  bool causal;
  int window;  ///< 0 if it would hide nothing
  float scale, dropout;
  int capability;

 private:
  static int64_t longest_of(std::span<const Segment> segments) {
    int64_t most = 0;
    for (const Segment& segment : segments) most = std::max({most, segment.rows.count, segment.keys.count});
    return most;
  }
  static int64_t bucket(int64_t size, int64_t least) {
    return static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(std::max(size, least))));
  }
};

/// Why cuDNN need not even be asked, or nothing.
inline std::string_view unfit_for_cudnn(const Attention& attention) {
  if (attention.query.dtype == DType::fp32) return "cuDNN has no fp32 attention";
  if (attention.head_size() % 8 != 0) return "cuDNN needs a head size that is a multiple of 8";
  if (attention.mask.kind == AttentionMask::Kind::chunked) return "cuDNN has no chunked mask";
  return {};
}

}  // namespace megatrain
