#include "core/cpu/gemm_blocks.hpp"

#include <cstring>

#include "core/kernels/row.hpp"

namespace megatrain {
namespace {

constexpr int64_t tile_rows = 32;

/// Two rows make one of words, and those are transposed. The fixed sizes let compilers do that in registers.
void transpose_tile(const uint16_t* from, int64_t from_stride, uint16_t* to, int64_t to_stride) {
  uint32_t pairs[tile_rows / 2][transposed_granule], columns[transposed_granule][tile_rows / 2];
  for (int64_t i = 0; i < tile_rows / 2; ++i, from += 2 * from_stride) {
    for (int64_t j = 0; j < transposed_granule; ++j) pairs[i][j] = from[j] | uint32_t{from[from_stride + j]} << 16;
  }
  for (int64_t i = 0; i < tile_rows / 2; ++i) {
    for (int64_t j = 0; j < transposed_granule; ++j) columns[j][i] = pairs[i][j];
  }
  for (int64_t j = 0; j < transposed_granule; ++j) std::memcpy(to + j * to_stride, columns[j], sizeof columns[j]);
}

}  // namespace

void transpose_block(const Tensor& from, const Tensor& to) {
  for (int64_t row = 0; row < from.rows; row += tile_rows) {
    const Range rows = Range{0, from.rows}.overlap({row, tile_rows});
    const Range later = Range{0, from.rows}.overlap({rows.end(), tile_rows});
    for (int64_t col = 0; col < from.cols; col += transposed_granule) {
      const Range cols = Range{0, from.cols}.overlap({col, transposed_granule});
      for (int64_t i = later.first; i < later.end(); ++i) __builtin_prefetch(from.row<uint16_t>(i) + col, 0, 2);
      if (rows.count == tile_rows && cols.count == transposed_granule) {
        transpose_tile(from.row<uint16_t>(row) + col, from.stride, to.row<uint16_t>(col) + row, to.stride);
        continue;
      }
      for (int64_t j = col; j < cols.end(); ++j) {
        for (int64_t i = row; i < rows.end(); ++i) to.row<uint16_t>(j)[i] = from.row<uint16_t>(i)[j];
      }
    }
  }
}

void add_block(const Tensor& from, const Tensor& to) {
  using namespace cpu_kernels;
  for (int64_t row = 0; row < to.rows; ++row) {
    const float* terms = from.row<float>(row);
    float* sums = to.row<float>(row);
    const float* later = to.row<float>(std::min(row + 4, to.rows - 1));
    Row{row}.each(to.cols, [&](Lanes at) {
      prefetch(later + at.first);
      store(sums, at, load(sums, at) + load(terms, at));
    });
  }
}

}  // namespace megatrain
