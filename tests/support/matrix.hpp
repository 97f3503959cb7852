#pragma once

#include <algorithm>
#include <cmath>
#include <vector>

#include "core/range.hpp"

namespace megatrain::test {

/// Doubles on the host: what expected values are computed in, and what results are read back as.
struct Matrix {
  int64_t rows = 0;
  int64_t cols = 0;
  std::vector<double> values = std::vector<double>(rows * cols);

  template <class Element>
  static Matrix of(int64_t rows, int64_t cols, const Element& element) {
    Matrix matrix{rows, cols};
    for (int64_t i = 0; i < rows * cols; ++i) matrix.values[i] = static_cast<double>(element(i / cols, i % cols));
    return matrix;
  }
  static Matrix filled(int64_t rows, int64_t cols, double value) {
    return {rows, cols, std::vector<double>(rows * cols, value)};
  }

  double& operator()(int64_t row, int64_t col) { return values[row * cols + col]; }
  double operator()(int64_t row, int64_t col) const { return values[row * cols + col]; }
  bool operator==(const Matrix&) const = default;

  Matrix row_range(Range range) const {
    return of(range.count, cols, [&](int64_t row, int64_t col) { return (*this)(range.first + row, col); });
  }
  double largest() const {
    double most = 0;
    for (const double value : values) most = std::max(most, std::abs(value));
    return most;
  }
};

/// term(0) + ... + term(count - 1)
template <class Term>
double sum(int64_t count, const Term& term) {
  double total = 0;
  for (int64_t i = 0; i < count; ++i) total += term(i);
  return total;
}

}  // namespace megatrain::test
