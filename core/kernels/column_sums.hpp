#pragma once

#include "core/kernels/row.hpp"

namespace megatrain::KERNEL_NAMESPACE {

/// Columns that one Row takes where the work is too few rows to share: a pack a thread on a GPU.
constexpr int64_t strip_width = RowThreads::count == 1 ? 1024 : RowThreads::count * pack_size;

/// Calls `body(Lanes)` for each pack of one strip of a row of `width` columns.
template <class Body>
KERNEL_FUNCTION void each_in_strip(Row row, int64_t strip, int64_t width, const Body& body) {
  const Range columns = Range{0, width}.chunk(strip, int64_t{strip_width});
  row.each(columns.count, [&](Lanes at) { body(Lanes{static_cast<int>(columns.first) + at.first, at.count}); });
}

/// sums += term(r, at) over all rows r. Blocks of rows are summed apart and then in order, so no atomics are needed.
template <class Term>
void add_column_sums(const char* label, Stream& stream, int64_t rows, const Tensor& sums, const Term& term) {
  constexpr int64_t block_rows = 64;
  constexpr int64_t rows_at_once = 8;  // a CPU's prefetcher follows this many, but not a whole block
  const int64_t width = sums.cols;
  const int64_t strips = ceil_div(width, strip_width);
  const int64_t blocks = ceil_div(rows, block_rows);
  const Tensor partial{stream.scratch(blocks * width * size_of(DType::fp32)), DType::fp32, blocks, width};

  for_each_row(
      label, stream, blocks * strips, KERNEL(Row row) {
        const Range block = Range{0, rows}.chunk(row.index / strips, block_rows);
        float* out = partial.row<float>(row.index / strips);
        for (int64_t first = block.first; first < block.end(); first += rows_at_once) {
          const int64_t end = std::min(first + rows_at_once, block.end());
          each_in_strip(row, row.index % strips, width, [&](Lanes at) {
            Pack sum = first == block.first ? Pack(0.0F) : load(out, at);
            for (int64_t r = first; r < end; ++r) sum = sum + term(r, at);
            store(out, at, sum);
          });
        }
      });
  for_each_row(
      label, stream, strips, KERNEL(Row row) {
        each_in_strip(row, row.index, width, [&](Lanes at) {
          Pack sum(0.0F);
          for (int64_t block = 0; block < blocks; ++block) sum = sum + load(partial.row<float>(block), at);
          store(sums.as<float>(), at, load(sums.as<float>(), at) + sum);
        });
      });
}

}  // namespace megatrain::KERNEL_NAMESPACE
