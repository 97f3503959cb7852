#pragma once

#include <optional>

#include "core/model/linear.hpp"
#include "core/model/output_layer.hpp"

namespace megatrain {

/// All that follows the last block, on the target rows: a pre-norm model's final norm, a masked model's dense layer,
/// activation and norm, and the output layer.
class Head {
 public:
  explicit Head(const Blueprint& plan);

  /// In the order of their use.
  std::vector<int> buckets() const;

  struct Saved {
    Norm::Saved final_norm, norm;
    Linear::Saved dense;
    Tensor before_activation, d_features;
  };

  /// Adds to the pass's loss, or writes its outputs.
  void forward(Pass& pass, Saved& saved, const Tensor& x) const;
  Tensor backward_input(Pass& pass, Saved& saved) const;
  void backward_weights(Pass& pass, const Saved& saved) const;

 private:
  struct Transform {
    Linear dense;
    Norm norm;
    Activation activation;
  };

  std::optional<int> bucket_;  ///< of all but the output layer, if there is any
  std::optional<Norm> final_norm_;
  std::optional<Transform> transform_;
  OutputLayer output_;
};

}  // namespace megatrain
