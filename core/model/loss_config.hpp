#pragma once

namespace megatrain {

/// Terms that training adds to the cross entropy. They change the gradient, and never the reported loss.
struct LossConfig {
  double label_smoothing = 0;  ///< the share of each target that is spread evenly over the vocabulary
  double z_loss = 0;           ///< the weight of the squared log of the softmax's denominator
};

}  // namespace megatrain
