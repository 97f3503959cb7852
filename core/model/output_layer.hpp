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

  int64_t tiles() const;
  /// Rows of this rank's table, padding included.
  Range table_rows(int64_t tile) const;
  /// The same without the padding.
  Range real_rows(int64_t tile) const { return table_rows(tile).overlap({0, table_.ids.count}); }
  Tensor take_logits(Pass& pass, const Tensor& features, int64_t tile) const;
  Tensor bias(int64_t tile) const { return bias_ != nullptr ? bias_->value.elements(real_rows(tile)) : Tensor{}; }

  int64_t vocab_;
  TokenWeights table_;
  const Weight* bias_ = nullptr;
};

}  // namespace megatrain
