#pragma once

#include "core/model/block.hpp"

namespace megatrain {

/// Consecutive blocks of the encoder or the decoder, and where their activations stay between the passes.
///
/// A block either computes in the micro-batch's arena and leaves what it saves there, or computes in the workspace.
/// Then what the backward pass needs is parked: copied to the arena or the host, and later back to the same addresses.
class Stack {
 public:
  Stack(const Blueprint& plan, Side side, Range layers);

  int64_t size() const { return std::ssize(blocks_); }
  int bucket(int64_t index) const { return blocks_[index].bucket(); }

  struct SavedBlock {
    Block::Saved block;
    Tensor x;       ///< in the workspace
    Tensor parked;  ///< the workspace's first bytes
  };
  struct Saved {
    std::vector<SavedBlock> blocks;
    Tensor encoded;
  };

  /// Runs the first `count` blocks. It may overwrite `x`.
  Tensor forward(Pass& pass, Saved& saved, Tensor x, const Tensor& encoded, int64_t count) const;
  /// Both halves, block by block, which needs the gradients of only one at a time.
  Tensor backward(Pass& pass, Saved& saved, Tensor d_y, const Tensor& d_encoded) const;
  /// The halves apart. Every block's gradients are kept between them.
  Tensor backward_input(Pass& pass, Saved& saved, Tensor d_y, const Tensor& d_encoded) const;
  void backward_weights(Pass& pass, const Saved& saved) const;

 private:
  Tensor input_half(Pass& pass, Saved& saved, int64_t index, const Tensor& d_y, const Tensor& d_encoded) const;
  void weight_half(Pass& pass, const Saved& saved, int64_t index) const;
  Tensor take_stream(Pass& pass, const Tensor& like) const;

  Side side_;
  std::vector<Block> blocks_;
};

}  // namespace megatrain
