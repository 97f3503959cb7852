#pragma once

#include "core/model/linear.hpp"
#include "core/model/norm.hpp"

namespace megatrain {

/// A branch F with its norm, dropout and skip connection: x + drop(F(norm(x))), or norm(x + drop(F(x))).
/// Each call's last arguments are the branch's own. The branch adds the skip, so that its last GEMM can.
///
/// Backward comes in two halves, which a pipeline may run far apart: the input's gradient, which the previous layer
/// waits for, and the weights' gradients, which nothing does.
template <class F>
class Residual {
 public:
  Residual(const Blueprint& plan, const std::string& name, const auto&... more)
      : branch_(plan, name, more...),
        norm_(plan, name + "/norm"),
        pre_norm_(plan.model.norms == NormPlacement::pre),
        dropout_(plan.dropout(plan.model.dropout, name)) {}

  struct Saved {
    typename F::Saved branch;
    Norm::Saved norm;
    RowCoordinates rows;
  };

  Tensor forward(Pass& pass, Saved& saved, const Tensor& x, const RowCoordinates& rows, const auto&... more) const {
    saved.rows = rows;
    const Tensor input = pre_norm_ ? norm_.forward(pass, saved.norm, x) : x;
    const Tensor sum = branch_.forward(pass, saved.branch, input, Skip{x, pass.dropout(dropout_), rows}, more...);
    return pre_norm_ ? sum : norm_.forward(pass, saved.norm, sum);
  }

  Tensor backward_input(Pass& pass, Saved& saved, const Tensor& d_y, const auto&... more) const {
    const Tensor d_sum = pre_norm_ ? d_y : norm_.backward_input(pass, saved.norm, d_y);
    const Tensor d_branch = pass.dropped(d_sum, dropout_, saved.rows);
    const Tensor d_x = branch_.backward_input(pass, saved.branch, d_branch, pre_norm_ ? Tensor{} : d_sum, more...);
    return pre_norm_ ? norm_.backward_input(pass, saved.norm, d_x, d_sum) : d_x;
  }

  void backward_weights(Pass& pass, const Saved& saved) const {
    branch_.backward_weights(pass, saved.branch);
    norm_.backward_weights(pass, saved.norm);
  }

 private:
  F branch_;
  Norm norm_;
  bool pre_norm_;
  Dropout dropout_;
};

}  // namespace megatrain
