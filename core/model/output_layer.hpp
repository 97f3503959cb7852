#pragma once

#include "core/kernels/loss_kernels.hpp"
#include "core/model/embedding.hpp"

namespace megatrain {

/// The logits and their loss, with the vocabulary split over the tensor ranks. The whole logits never exist, so in
/// training this also does its own backward pass, both halves, while their parts do.
class OutputLayer {
 public:
  explicit OutputLayer(const Blueprint& plan);

  /// In the order of their use.
  std::vector<int> buckets() const;

  /// Adds to the pass's loss. In training it gives the gradient of `features`.
  Tensor forward(Pass& pass, const Tensor& features) const;

 private:
  /// Some target rows of all tensor ranks.
  struct Rows {
    Tensor features, labels, losses;
    Tensor d_features;  ///< fp32, and only this rank's term
  };

  Tensor add_loss(Pass& pass, const Tensor& features) const;
  void add_loss(Pass& pass, const Rows& rows) const;
  void write_logits(Pass& pass, const Tensor& features) const;

  /// A tile's rows of this rank's table, without the padding.
  Range real(Range tile) const { return tile.overlap({0, table_.ids.count}); }
  Tensor take_logits(Pass& pass, const Tensor& features, Range tile) const;
  Tensor bias(Range tile) const { return bias_ != nullptr ? bias_->value.elements(real(tile)) : Tensor{}; }

  int64_t vocab_;
  TokenWeights table_;
  const Weight* bias_ = nullptr;
};

}  // namespace megatrain
