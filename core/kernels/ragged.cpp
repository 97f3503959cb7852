#include "core/kernels/ragged_kernels.hpp"
#include "core/kernels/row.hpp"

namespace megatrain {
namespace KERNEL_NAMESPACE {

/// Past the real segments, the end of the last.
KERNEL_FUNCTION int32_t start_of(const Tensor& starts, int64_t segment) {
  return starts.as<int32_t>()[segment < starts.cols ? segment : starts.cols - 1];
}

void describe_segments(Stream& stream, const DescribeSegments& k) {
  for_each_row(
      "describe_segments", stream, k.query_offsets.cols, KERNEL(Row row) {
        if (!Row::leads()) return;
        const int32_t start = start_of(k.segment_starts, row.index), key_start = start_of(k.key_starts, row.index);
        if (row.index < k.query_lengths.cols) {
          k.query_lengths.as<int32_t>()[row.index] = start_of(k.segment_starts, row.index + 1) - start;
          k.key_lengths.as<int32_t>()[row.index] = start_of(k.key_starts, row.index + 1) - key_start;
        }
        k.query_offsets.as<int64_t>()[row.index] = k.query_stride * start;
        k.key_offsets.as<int64_t>()[row.index] = k.key_stride * key_start;
        k.output_offsets.as<int64_t>()[row.index] = k.output_stride * start;
        k.log_sum_offsets.as<int64_t>()[row.index] = k.log_sum_stride * start;
      });
}

void seed_dropout(Stream& stream, const SeedDropout& k) {
  for_each_row(
      "seed_dropout", stream, 1, KERNEL(Row) {
        if (!Row::leads()) return;
        const auto random = draw(k.key, k.first_sample, k.first_head, k.first_position);
        *k.seed.as<int64_t>() = int64_t{random.v[0]} << 31 ^ random.v[1];
        *k.offset.as<int64_t>() = 0;
      });
}

void move_log_sums(Stream& stream, const MoveLogSums& k) {
  for_each_row(
      "move_log_sums", stream, k.padded.rows, KERNEL(Row row) {
        const int64_t segment = row.index / k.log_sums.cols;
        const int64_t head = row.index % k.log_sums.cols;
        const int32_t start = start_of(k.segment_starts, segment);
        const int32_t length = start_of(k.segment_starts, segment + 1) - start;
        float* padded = k.padded.row<float>(row.index);
        for (int i = RowThreads::rank(); i < k.padded.cols; i += RowThreads::count) {
          if (k.to_padded) {
            padded[i] = i < length ? k.log_sums.row<float>(start + i)[head] : 0.0F;
          } else if (i < length) {
            k.log_sums.row<float>(start + i)[head] = padded[i];
          }
        }
      });
}

}  // namespace KERNEL_NAMESPACE

DEFINE_FP32_KERNEL(DescribeSegments, describe_segments);
DEFINE_FP32_KERNEL(SeedDropout, seed_dropout);
DEFINE_FP32_KERNEL(MoveLogSums, move_log_sums);

}  // namespace megatrain
