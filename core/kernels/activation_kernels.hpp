#pragma once

#include "core/kernels/layer_kernels.hpp"
#include "core/model/model_config.hpp"

namespace megatrain {

/// output = f(input). SwiGLU's input is twice as wide: the gate, then what it multiplies.
struct Activate {
  Activation kind{};
  Tensor input{}, output{};
  DECLARE_KERNEL;
};

/// `d_input` may be `d_output`, unless it is wider.
struct ActivateBackward {
  Activation kind{};
  Tensor input{}, d_output{}, d_input{};
  DECLARE_KERNEL;
};

/// Dropout in place on some columns of wider rows, which may start anywhere. It is also its own backward pass.
struct DropColumns {
  Tensor values{};
  int64_t first_column = 0;
  Dropout dropout{};
  RowCoordinates coordinates{};
  DECLARE_KERNEL;
};

}  // namespace megatrain
