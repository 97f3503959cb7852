#pragma once

#include "core/range.hpp"

namespace megatrain {

struct LossScaleConfig {
  double initial = 0;
  int64_t window = 0;
  int64_t hysteresis = 0;
  double min = 0;
};

/// fp16's dynamic loss scale. Every rank sees the same all-reduced norm, so all make the same changes.
struct LossScale {
  double scale = 0;         ///< 0 until a run first uses fp16
  int64_t clean_steps = 0;  ///< since the last overflow or growth
  int64_t overflows = 0;    ///< since the last growth

  void after_clean_step(const LossScaleConfig& config) {
    if (++clean_steps < config.window) return;
    *this = {.scale = std::min(2 * scale, largest)};
  }

  /// Gives false if the scale should fall and is already at its minimum.
  bool after_overflow(const LossScaleConfig& config) {
    clean_steps = 0;
    if (++overflows < config.hysteresis) return true;
    const bool can_fall = scale > config.min;
    scale = std::max(scale / 2, config.min);
    return can_fall;
  }

  static constexpr double largest = 0x1p60;  ///< its square still fits fp32
};

}  // namespace megatrain
