#include "core/cpu/pack_panels.hpp"

#include <cstring>

#include "core/cpu/threads.hpp"

namespace megatrain {
namespace {

constexpr int64_t block_rows = panel_block_rows;
constexpr int64_t block_cols = panel_width;
using Block = uint32_t[block_rows / 2][block_cols];

void pack_whole(const uint16_t* __restrict from, int64_t stride, Block& to) {
  for (int64_t pair = 0; pair < block_rows / 2; ++pair, from += 2 * stride) {
    for (int64_t col = 0; col < block_cols; ++col) to[pair][col] = from[col] | uint32_t{from[stride + col]} << 16;
  }
}

/// A pair is already one word here, so this transposes words. Its fixed sizes let compilers do that in registers.
void pack_whole_transposed(const uint16_t* from, int64_t stride, Block& to) {
  uint32_t columns[block_cols][block_rows / 2];
  for (int64_t col = 0; col < block_cols; ++col) std::memcpy(columns[col], from + col * stride, sizeof columns[col]);
  for (int64_t col = 0; col < block_cols; ++col) {
    for (int64_t pair = 0; pair < block_rows / 2; ++pair) to[pair][col] = columns[col][pair];
  }
}

/// Of a block that has only `lines` rows in memory, of `length` elements.
void pack_edge(const uint16_t* from, int64_t stride, bool transposed, int64_t lines, int64_t length, Block& to) {
  uint16_t padded[block_rows * block_cols] = {};
  const int64_t width = transposed ? block_rows : block_cols;
  for (int64_t line = 0; line < lines; ++line) std::copy_n(from + line * stride, length, padded + line * width);
  transposed ? pack_whole_transposed(padded, width, to) : pack_whole(padded, width, to);
}

}  // namespace

void pack_panels(const Tensor& b, bool transposed, void* panels) {
  const Range k{0, transposed ? b.cols : b.rows};
  const Range n{0, transposed ? b.rows : b.cols};
  const int64_t row_step = transposed ? 1 : b.stride;
  const int64_t col_step = transposed ? b.stride : 1;
  const int64_t down = ceil_div(k.count, block_rows);
  const int64_t across = ceil_div(n.count, block_cols);
  parallel_for("pack_panels", down * across, [&](Range blocks) {
    for (int64_t index = blocks.first; index < blocks.end(); ++index) {  // in the order that `b` lies in memory
      const int64_t i = transposed ? index % down : index / across;
      const int64_t j = transposed ? index / down : index % across;
      const Range rows = k.chunk(i, block_rows);
      const Range cols = n.chunk(j, block_cols);
      const uint16_t* from = b.as<uint16_t>() + rows.first * row_step + cols.first * col_step;
      Block& to = static_cast<Block*>(panels)[j * down + i];
      if (rows.count < block_rows || cols.count < block_cols) {
        pack_edge(from, b.stride, transposed, (transposed ? cols : rows).count, (transposed ? rows : cols).count, to);
      } else {
        transposed ? pack_whole_transposed(from, b.stride, to) : pack_whole(from, b.stride, to);
      }
    }
  });
}

}  // namespace megatrain
