#include "core/model/position_table.hpp"

#include <cmath>
#include <numbers>

#include "core/half.hpp"

namespace megatrain {
namespace {

/// fairseq's, whose last wavelength is exactly 10,000 times the first.
float sinusoid_frequency(int64_t index, int64_t count) {
  const auto step = static_cast<float>(std::log(10000.0) / static_cast<double>(std::max<int64_t>(count - 1, 1)));
  return std::exp(static_cast<float>(index) * -step);
}

}  // namespace

float rotary_frequency(const ModelConfig& model, int64_t index) {
  const int64_t count = model.head_size / 2;
  const float plain =
      1.0F / std::pow(static_cast<float>(model.rotary_base), static_cast<float>(index) / static_cast<float>(count));
  const auto& [factor, low, high, context] = model.rotary_scaling;
  const double turns = static_cast<double>(context) * plain / (2 * std::numbers::pi);
  const double kept = std::clamp((turns - low) / (high - low), 0.0, 1.0);
  auto frequency = static_cast<float>(plain * (kept + (1 - kept) / factor));
  with_type(model.rotary_precision, [&](auto rounded) {
    narrow(frequency, rounded);
    frequency = widen(rounded);
  });
  return frequency;
}

PositionTable::PositionTable(Backend& backend, const ModelConfig& model, int64_t longest) {
  if (model.positions == Positions::learned) return;
  const bool rotary = model.positions == Positions::rotary;
  const int64_t width = rotary ? model.head_size : model.hidden;
  const int64_t half = width / 2;
  std::vector<float> values(longest * width);
  for (int64_t i = 0; i < half; ++i) {
    const float frequency = rotary ? rotary_frequency(model, i) : sinusoid_frequency(i, half);
    for (int64_t position = 0; position < longest; ++position) {
      const float angle = static_cast<float>(position + model.position_offset) * frequency;
      values[position * width + (rotary ? 0 : half) + i] = std::cos(angle);
      values[position * width + (rotary ? half : 0) + i] = std::sin(angle);
    }
  }
  table_ = Buffer(backend, DType::fp32, longest, width);
  backend.copy(values.data(), table_->data, table_->bytes());
  backend.synchronize();
}

}  // namespace megatrain
