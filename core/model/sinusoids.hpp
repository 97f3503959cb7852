#pragma once

#include <algorithm>
#include <cmath>

#include "core/model/model_config.hpp"

namespace megatrain {

/// A rectangle of fairseq's fixed position table, rounded as PyTorch rounds it. A row has all the sines, all the
/// cosines, and a zero if its width is odd. The last wavelength is exactly 10,000 times the first.
inline std::vector<float> sinusoids(const ModelConfig& model, Range positions, Range columns) {
  const int64_t half = model.hidden / 2;
  const auto step = static_cast<float>(std::log(10000.0) / static_cast<double>(std::max<int64_t>(half - 1, 1)));
  std::vector<float> values(positions.count * columns.count);
  for (int64_t column = columns.first; column < std::min(columns.end(), 2 * half); ++column) {
    const float frequency = std::exp(static_cast<float>(column % half) * -step);
    for (int64_t row = 0; row < positions.count; ++row) {
      const float angle = static_cast<float>(positions.first + row + model.position_offset) * frequency;
      values[row * columns.count + column - columns.first] = column < half ? std::sin(angle) : std::cos(angle);
    }
  }
  return values;
}

}  // namespace megatrain
