#pragma once

#include <optional>

#include "core/model/attention_layers.hpp"
#include "core/model/feed_forward.hpp"
#include "core/model/residual.hpp"

namespace megatrain {

/// One layer. Nothing reads the last layer's rows that have no target, so it drops them once attention has used them.
class Block {
 public:
  /// `layer` counts within the stack.
  Block(const Blueprint& plan, Side side, int64_t layer);

  int bucket() const { return bucket_; }

  struct Saved {
    Residual<SelfAttention>::Saved attention;
    Residual<CrossAttention>::Saved cross_attention;
    Residual<FeedForward>::Saved feed_forward;
  };

  /// Only a seq2seq model's decoder reads `encoded`, and adds to `d_encoded`.
  Tensor forward(Pass& pass, Saved& saved, const Tensor& x, const Tensor& encoded) const;
  /// `d_y` must stay as it is until `backward_weights`.
  Tensor backward_input(Pass& pass, Saved& saved, const Tensor& d_y, const Tensor& d_encoded) const;
  void backward_weights(Pass& pass, const Saved& saved) const;

 private:
  int bucket_;
  Side side_;
  bool last_;
  Residual<SelfAttention> attention_;
  std::optional<Residual<CrossAttention>> cross_attention_;
  Residual<FeedForward> feed_forward_;
};

}  // namespace megatrain
