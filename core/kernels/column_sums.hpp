#pragma once

#include <array>

#include "core/kernels/row.hpp"

// Sums over rows. Blocks of rows are summed apart and then in a fixed order, so no atomics are needed.
namespace megatrain::KERNEL_NAMESPACE {

/// Columns that one Row takes where the work is too few rows to share: a pack a thread on a GPU.
constexpr int64_t strip_width = RowThreads::count == 1 ? 1024 : RowThreads::count * pack_size;

/// Calls `body(Lanes)` for each pack of one strip of a row of `width` columns.
template <class Body>
KERNEL_FUNCTION void each_in_strip(Row row, int64_t strip, int64_t width, const Body& body) {
  const Range columns = Range{0, width}.chunk(strip, int64_t{strip_width});
  row.each(columns.count, [&](Lanes at) {
    at.first += static_cast<int>(columns.first);
    body(at);
  });
}

constexpr int64_t summed_rows = 64;  ///< in a block

/// Row b of each of `blocks`, which are fp32, = the sum of that pack of `term(r, at)` over the rows r of block b.
/// The term loads and stores only in `tensors`.
template <size_t n, class Term>
void sum_blocks(const char* label, Stream& stream, int64_t rows, const std::array<Tensor, n>& blocks,
                std::initializer_list<Tensor> tensors, const Term& term) {
  // A CPU's prefetcher follows 8 rows, but not a whole block.
  constexpr int rows_at_once = RowThreads::count == 1 ? 8 : summed_rows;
  const int64_t width = blocks[0].cols;
  const auto strips = static_cast<int>(ceil_div(width, strip_width));
  for_each_row(
      label, stream, blocks[0].rows * strips, tensors, KERNEL(Row row) {
        const int index = static_cast<int>(row.index) / strips;
        const Range block = Range{0, rows}.chunk(index, int64_t{summed_rows});
        for (int64_t first = block.first; first < block.end(); first += rows_at_once) {
          const auto count = static_cast<int>(std::min(int64_t{rows_at_once}, block.end() - first));
          each_in_strip(row, row.index - index * strips, width, [&](Lanes at) {
            std::array<Pack, n> sums;
            for (size_t i = 0; i < n; ++i)
              sums[i] = first == block.first ? Pack(0.0F) : load(blocks[i].template row<float>(index), at);
            UNROLL(8)
            for (int r = 0; r < count; ++r) {
              const std::array<Pack, n> terms = term(first + r, at);
              for (size_t i = 0; i < n; ++i) sums[i] = sums[i] + terms[i];
            }
            for (size_t i = 0; i < n; ++i) store(blocks[i].template row<float>(index), at, sums[i]);
          });
        }
      });
}

/// Each of `sums` += the rows of its `blocks`. There are few columns for a GPU, so a warp's threads share the rows.
template <size_t n>
void add_blocks(const char* label, Stream& stream, const std::array<Tensor, n>& blocks,
                const std::array<Tensor, n>& sums) {
  const auto width = static_cast<int>(sums[0].cols);
  const auto packs = static_cast<int>(ceil_div(width, pack_size));
  for_each_row(
      label, stream, n * packs, {blocks.front(), blocks.back(), sums.front(), sums.back()}, KERNEL(Row row) {
        const int which = static_cast<int>(row.index) / packs;
        const Lanes at = row.pack((static_cast<int>(row.index) - which * packs) * pack_size, width);
        const float* terms = blocks[which].template as<float>() + RowThreads::rank() * width;
        const int count =
            (static_cast<int>(blocks[0].rows) - RowThreads::rank() + RowThreads::count - 1) / RowThreads::count;
        Pack sum(0.0F);
        UNROLL(4)
        for (int i = 0; i < count; ++i) sum = sum + load(terms + int64_t{i} * RowThreads::count * width, at);
        sum = RowThreads::sum(sum);
        float* total = sums[which].template as<float>();
        if (Row::leads()) store(total, at, load(total, at) + sum);
      });
}

/// Each of `sums` += the sum of that pack of `term(r, at)` over all rows r.
template <size_t n, class Term>
void add_column_sums(const char* label, Stream& stream, int64_t rows, const std::array<Tensor, n>& sums,
                     std::initializer_list<Tensor> tensors, const Term& term) {
  static_assert(n <= 2);
  const int64_t count = ceil_div(rows, summed_rows), width = sums[0].cols;
  const Tensor all{stream.scratch(n * count * width * size_of(DType::fp32)), DType::fp32, int64_t{n} * count, width};
  std::array<Tensor, n> blocks;
  for (size_t i = 0; i < n; ++i) blocks[i] = all.row_range({static_cast<int64_t>(i) * count, count});
  sum_blocks(label, stream, rows, blocks, tensors, term);
  add_blocks(label, stream, blocks, sums);
}

}  // namespace megatrain::KERNEL_NAMESPACE
