#pragma once

#include "core/model/linear.hpp"

// The two kinds of residual branch. Backward comes in two halves, which a pipeline may run far apart: the input's
// gradient, which the previous layer waits for, and the weights' gradients, which nothing does.
namespace megatrain {

class SelfAttention {
 public:
  SelfAttention(const Blueprint& plan, const std::string& name);

  struct Saved {
    Linear::Saved projection, output;
    Attention attention;
  };

  Branch forward(Pass& pass, Saved& saved, const Tensor& x) const;
  Tensor backward_input(Pass& pass, Saved& saved, const Tensor& d_y) const;
  void backward_weights(Pass& pass, const Saved& saved) const;

 private:
  ColumnParallelLinear projection_;
  RowParallelLinear output_;
  Range heads_;  ///< this tensor rank's
  float scale_;
  Dropout dropout_;
};

class FeedForward {
 public:
  FeedForward(const Blueprint& plan, const std::string& name);

  struct Saved {
    Linear::Saved up, down;
    Tensor before_activation;
  };

  Branch forward(Pass& pass, Saved& saved, const Tensor& x) const;
  Tensor backward_input(Pass& pass, Saved& saved, const Tensor& d_y) const;
  void backward_weights(Pass& pass, const Saved& saved) const;

 private:
  ColumnParallelLinear up_;
  RowParallelLinear down_;
};

/// See Rotate. The angles are fp32 in every precision, and rounded as PyTorch rounds them.
std::vector<float> rotary_table(int64_t positions, int64_t head_size);

}  // namespace megatrain
