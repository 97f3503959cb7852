#pragma once

#include <cmath>
#include <numbers>

#include "core/range.hpp"

namespace megatrain {

struct RateSchedule {
  enum class Kind : uint8_t { linear, constant, cosine, inverse_sqrt };

  Kind kind = Kind::linear;
  double peak = 0;
  double floor = 0;
  int64_t warmup_steps = 0;
  int64_t decay_steps = 0;  ///< the last step of the decay, counted from the start of the run

  /// The learning rate of a step, counted from 1.
  double at(int64_t step) const {
    const auto t = static_cast<double>(step);
    const auto warmup = static_cast<double>(warmup_steps);
    if (step <= warmup_steps) return peak * t / warmup;
    const double progress = step > decay_steps ? 1.0 : (t - warmup - 1) / (static_cast<double>(decay_steps) - warmup);
    switch (kind) {
      case Kind::linear: return floor + (peak - floor) * (1 - progress);
      case Kind::cosine: return floor + (peak - floor) * (1 + std::cos(std::numbers::pi * progress)) / 2;
      case Kind::inverse_sqrt: return std::max(floor, peak * std::sqrt(std::max(warmup, 1.0) / t));
      case Kind::constant: break;
    }
    return peak;
  }
};

}  // namespace megatrain
