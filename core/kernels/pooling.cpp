#include "core/kernels/inference_kernels.hpp"
#include "core/kernels/row.hpp"

namespace megatrain {
namespace KERNEL_NAMESPACE {

template <class T>
void sum_row_ranges(Stream& stream, const SumRowRanges& k) {
  for_each_row(
      "sum_row_ranges", stream, k.output.rows, KERNEL(Row row) {
        const int32_t first = k.ranges.as<int32_t>()[2 * row.index], count = k.ranges.as<int32_t>()[2 * row.index + 1];
        row.each(k.output.cols, [&](Lanes at) {
          Pack sum(0.0F);
          for (int32_t i = first; i < first + count; ++i) sum = sum + load(k.input.row<T>(i), at);
          store(k.output.row<float>(row.index), at, sum);
        });
      });
}

}  // namespace KERNEL_NAMESPACE

DEFINE_KERNEL(SumRowRanges, sum_row_ranges, input.dtype);

}  // namespace megatrain
