#pragma once

#include <optional>

#include "core/model/linear.hpp"
#include "core/model/norm.hpp"

namespace megatrain {

/// The masked language model's head and loss, on the target rows: dense, GELU, norm, then the token table and a bias.
class Head {
 public:
  explicit Head(const Blueprint& plan);

  struct Saved {
    Norm::Saved final_norm, norm;
    Linear::Saved dense;
    Tensor before_activation, d_features;
  };

  /// Adds to the pass's loss. In training it also does the output layer's backward pass, chunk by chunk, as that is
  /// the only time that the logits exist.
  void forward(Pass& pass, Saved& saved, const Tensor& x) const;
  Tensor backward_input(Pass& pass, Saved& saved) const;
  void backward_weights(Pass& pass, const Saved& saved) const;

 private:
  void score(Pass& pass, const Tensor& features, const Tensor& labels, const Tensor& d_features) const;

  const Weight& tokens_;
  int bucket_;
  std::optional<Norm> final_norm_;
  Linear dense_;
  Norm norm_;
  const Weight& bias_;
};

}  // namespace megatrain
