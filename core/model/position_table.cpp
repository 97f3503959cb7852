#include "core/model/position_table.hpp"

#include <cmath>
#include <numbers>

#include "core/half.hpp"
#include "core/model/sinusoids.hpp"

namespace megatrain {
namespace {

std::vector<float> rotary_table(const ModelConfig& model, int64_t longest) {
  const int64_t width = model.head_size;
  std::vector<float> values(longest * width);
  for (int64_t i = 0; i < width / 2; ++i) {
    const float frequency = rotary_frequency(model, i);
    for (int64_t position = 0; position < longest; ++position) {
      const float angle = static_cast<float>(position + model.position_offset) * frequency;
      values[position * width + i] = std::cos(angle);
      values[position * width + width / 2 + i] = std::sin(angle);
    }
  }
  return values;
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
  table_ = Buffer(backend, DType::fp32, longest, rotary ? model.head_size : model.hidden);
  if (backend.device() == Device::dry) return;
  const std::vector<float> values =
      rotary ? rotary_table(model, longest) : sinusoids(model, {0, longest}, {0, model.hidden});
  backend.copy(values.data(), table_->data, table_->bytes());
  backend.synchronize();
}

}  // namespace megatrain
