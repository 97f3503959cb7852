#pragma once

#include "core/kernels/launch.hpp"

namespace megatrain {

struct Distribution {
  enum class Kind : uint8_t { constant, normal, uniform };

  Kind kind = Kind::constant;
  float scale = 0;        ///< the constant, the standard deviation, or the bound on either side of zero
  int64_t zero_row = -1;  ///< a row of the logical tensor that starts as zeros
};

/// Fills a rectangle of a logical tensor, each element as a function of the key and of its place in the whole.
struct Initialize {
  Tensor output{};  ///< fp32
  int64_t first_row = 0, first_column = 0;
  Distribution distribution{};
  RandomKey key{};
  DECLARE_KERNEL;
};

/// Makes the squared gradient norm not a number if the loss is not finite, so that the optimizer skips the step.
struct VetoStep {
  const double* loss = nullptr;
  double* squared_norm = nullptr;
  DECLARE_KERNEL;
};

}  // namespace megatrain
