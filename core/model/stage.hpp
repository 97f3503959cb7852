#pragma once

#include <array>

#include "core/model/block.hpp"
#include "core/model/embedding.hpp"
#include "core/model/head.hpp"

namespace megatrain {

/// What crosses from one stage to the next, and whose gradients cross back: the residual stream.
using Boundary = std::array<Tensor, 1>;

/// Consecutive layers, with the embedding if they include the first and the head if they include the last.
/// A model is a list of stages.
class Stage {
 public:
  Stage(const Blueprint& plan, Range layers);

  /// One micro-batch's activations. It can be used again for the next.
  struct Saved {
    Embedding::Saved embedding;
    std::vector<Block::Saved> blocks;
    Head::Saved head;
  };

  /// The first stage ignores `input`, and the last gives nothing.
  Boundary forward(Pass& pass, Saved& saved, const Boundary& input) const;

  /// Both halves of the backward pass, layer by layer, which needs the gradients of only one layer at a time.
  Boundary backward(Pass& pass, Saved& saved, const Boundary& d_output) const;

  /// The halves apart. Every layer's gradients stay in the arena between them.
  Boundary backward_input(Pass& pass, Saved& saved, const Boundary& d_output) const;
  void backward_weights(Pass& pass, const Saved& saved) const;

 private:
  int64_t hidden_;
  std::optional<Embedding> embedding_;
  std::vector<Block> blocks_;
  std::optional<Head> head_;
};

}  // namespace megatrain
