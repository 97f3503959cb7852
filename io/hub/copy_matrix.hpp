#pragma once

#include "core/range.hpp"

namespace megatrain {

/// Writes `element(row, column)` to `to` row by row, or else column by column.
template <class T, class Element>
void copy_matrix(int64_t rows, int64_t cols, bool transpose, T* to, const Element& element) {
  constexpr int64_t tile = 16;  // a cache line on both sides
  if (!transpose) {
    for (int64_t row = 0; row < rows; ++row) {
      for (int64_t col = 0; col < cols; ++col) to[row * cols + col] = element(row, col);
    }
    return;
  }
  for (int64_t top = 0; top < rows; top += tile) {
    const int64_t height = std::min(tile, rows - top);
    for (int64_t left = 0; left < cols; left += tile) {
      const int64_t width = std::min(tile, cols - left);
      T block[tile][tile];
      for (int64_t row = 0; row < height; ++row) {
        for (int64_t col = 0; col < width; ++col) block[col][row] = element(top + row, left + col);
      }
      for (int64_t col = 0; col < width; ++col) std::copy_n(block[col], height, to + (left + col) * rows + top);
    }
  }
}

}  // namespace megatrain
