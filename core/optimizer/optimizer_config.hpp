#pragma once

#include <array>

#include "core/range.hpp"

namespace megatrain {

struct OptimizerConfig {
  enum class Kind : uint8_t { adamw, sgd, lamb, onebit_adam };

  Kind kind = Kind::adamw;
  std::array<double, 2> betas{};
  double eps = 0;
  double weight_decay = 0;
  double clip_norm = 0;
  double momentum = 0;
  int64_t freeze_step = 0;

  /// Whether 1-bit Adam's warm-up is over. It goes on while every step has been skipped, as it has measured nothing.
  bool compresses(int64_t step, int64_t updates_before) const {
    return kind == Kind::onebit_adam && step > freeze_step && updates_before > 0;
  }
};

}  // namespace megatrain
