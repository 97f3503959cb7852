#pragma once

#include "core/model/linear.hpp"

namespace megatrain {

class FeedForward {
 public:
  FeedForward(const Blueprint& plan, const std::string& name);

  struct Saved {
    Linear::Saved up, down;
    Tensor before_activation;
    RowCoordinates rows;  ///< of all tensor ranks
  };

  Tensor forward(Pass& pass, Saved& saved, const Tensor& x, const Skip& skip, const RowCoordinates& all_rows) const;
  Tensor backward_input(Pass& pass, Saved& saved, const Tensor& d_y, const Tensor& d_skip) const;
  void backward_weights(Pass& pass, const Saved& saved) const;

 private:
  Tensor activate(Pass& pass, const Saved& saved, Arena& arena) const;
  void drop(Pass& pass, const Saved& saved, const Tensor& values) const;

  ColumnParallelLinear up_;  ///< with SwiGLU's gate before it
  RowParallelLinear down_;
  Activation activation_;
  Range columns_;  ///< this tensor rank's
  Dropout dropout_;
};

}  // namespace megatrain
