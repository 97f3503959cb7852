#pragma once

#include "core/model/branches.hpp"
#include "core/model/norm.hpp"

namespace megatrain {

/// A branch F with its norm, dropout and skip connection: x + drop(F(norm(x))), or norm(x + drop(F(x))).
template <class F>
class Residual {
 public:
  Residual(const Blueprint& plan, const std::string& name)
      : branch_(plan, name),
        norm_(plan, name + "/norm"),
        pre_norm_(plan.model.norms == NormPlacement::pre),
        dropout_(plan.dropout(plan.model.dropout, name)) {}

  struct Saved {
    typename F::Saved branch;
    Norm::Saved norm;
    RowCoordinates rows;
  };

  Tensor forward(Pass& pass, Saved& saved, const Tensor& x, const RowCoordinates& rows) const {
    saved.rows = rows;
    const Branch branch = branch_.forward(pass, saved.branch, pre_norm_ ? norm_.forward(pass, saved.norm, x) : x);
    const Tensor& sum = branch.values;
    launch(pass.backend, AddResidual{branch.values, branch.bias, x, sum, pass.dropout(dropout_), rows});
    return pre_norm_ ? sum : norm_.forward(pass, saved.norm, sum);
  }

  void backward_input(Pass& pass, Saved& saved, const Tensor& d_y, const Tensor& d_x) const {
    const Tensor d_sum = pre_norm_ ? d_y : norm_.backward_input(pass, saved.norm, d_y);
    const Tensor d_inside = branch_.backward_input(pass, saved.branch, pass.dropped(d_sum, dropout_, saved.rows));
    if (pre_norm_) {
      norm_.backward_input(pass, saved.norm, d_inside, d_x, d_sum);
    } else {
      launch(pass.backend, AddResidual{.branch = d_inside, .residual = d_sum, .output = d_x});
    }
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

/// One layer. Nothing reads the last layer's rows that have no target, so it drops them once attention has used them.
class Block {
 public:
  Block(const Blueprint& plan, int64_t layer)
      : bucket_(plan.table.open_bucket()),
        attention_(plan, fmt::format("layers/{}/attention", layer)),
        feed_forward_(plan, fmt::format("layers/{}/feed_forward", layer)),
        last_(layer + 1 == plan.model.layers) {}

  struct Saved {
    Residual<SelfAttention>::Saved attention;
    Residual<FeedForward>::Saved feed_forward;
  };

  Tensor forward(Pass& pass, Saved& saved, const Tensor& x) const {
    pass.parameters.acquire(bucket_);
    Tensor middle = attention_.forward(pass, saved.attention, x, pass.batch.tokens);
    if (last_) middle = take_rows(pass, middle, pass.batch.target_rows);
    return feed_forward_.forward(pass, saved.feed_forward, middle, last_ ? pass.batch.targets : pass.batch.tokens);
  }

  /// `d_y` must stay as it is until `backward_weights`.
  void backward_input(Pass& pass, Saved& saved, const Tensor& d_y, const Tensor& d_x) const {
    pass.parameters.acquire(bucket_);
    Tensor d_middle = pass.arena.take_like(d_y);
    feed_forward_.backward_input(pass, saved.feed_forward, d_y, d_middle);
    if (last_) d_middle = take_rows(pass, d_middle, pass.batch.target_of_row);
    attention_.backward_input(pass, saved.attention, d_middle, d_x);
  }

  void backward_weights(Pass& pass, const Saved& saved) const {
    attention_.backward_weights(pass, saved.attention);
    feed_forward_.backward_weights(pass, saved.feed_forward);
    pass.parameters.gradients_ready(bucket_);
  }

 private:
  static Tensor take_rows(Pass& pass, const Tensor& input, const Tensor& indices) {
    const Tensor output = pass.arena.take(input.dtype, indices.cols, input.cols);
    launch(pass.backend, TakeRows{input, indices, output});
    return output;
  }

  int bucket_;
  Residual<SelfAttention> attention_;
  Residual<FeedForward> feed_forward_;
  bool last_;
};

}  // namespace megatrain
