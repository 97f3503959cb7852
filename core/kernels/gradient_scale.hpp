#pragma once

#include "core/kernels/optimizer_kernels.hpp"
#include "core/kernels/row.hpp"

namespace megatrain::KERNEL_NAMESPACE {

KERNEL_FUNCTION bool is_skipped(const GradientScale& scale) { return !std::isfinite(*scale.squared_norm); }

/// What unscales and clips the gradient.
KERNEL_FUNCTION float factor_of(const GradientScale& scale) {
  const float norm = static_cast<float>(::sqrt(*scale.squared_norm)) * scale.unscale;
  return scale.unscale * (scale.clip_norm > 0 ? fminf(1.0F, scale.clip_norm / (norm + 1e-6F)) : 1.0F);
}

}  // namespace megatrain::KERNEL_NAMESPACE
