#pragma once

#include "core/model/embedding.hpp"
#include "core/model/head.hpp"
#include "core/model/stack.hpp"

namespace megatrain {

/// What crosses from one stage to the next, and whose gradients cross back. Either may be absent.
struct Boundary {
  Tensor stream{};   ///< the residual stream, inside either stack and before the head
  Tensor encoded{};  ///< the encoder's output, from its last layer to the decoder's last
};

/// A model's parts are the encoder's layers, the other layers, and the head. This is all of them.
inline Range all_parts(const ModelConfig& model) { return {0, model.all_layers() + 1}; }

/// Takes memory for what crosses the cut before part `cut`.
Boundary take_boundary(Arena& arena, const ModelConfig& model, DType precision, const MicroBatch& batch, int64_t cut);

/// Every logical tensor of the model.
std::vector<Parameter> describe_parameters(const ModelConfig& model);

/// Consecutive parts of a model, where each stack's first layer brings its embedding. There may be none.
/// A stage may overwrite the boundaries that it is given, and needs them until the micro-batch is done. Those that it
/// gives lie in the pass's arena or in the ones it was given.
class Stage {
 public:
  Stage(const Blueprint& plan, Range parts);

  /// Those that its forward pass acquires, in order. A shared one comes once for each use.
  std::vector<int> buckets() const;

  struct SavedSide {
    Embedding::Saved embedding;
    Stack::Saved stack;
  };
  /// One micro-batch's activations. It can be used again for the next.
  struct Saved {
    SavedSide source, input;
    Head::Saved head;
  };

  Boundary forward(Pass& pass, Saved& saved, const Boundary& input) const;

  /// Both halves of the backward pass, layer by layer, which needs the gradients of only one layer at a time.
  Boundary backward(Pass& pass, Saved& saved, const Boundary& d_output) const {
    return backward(pass, saved, d_output, true);
  }
  /// The halves apart. Every layer's gradients are kept between them.
  Boundary backward_input(Pass& pass, Saved& saved, const Boundary& d_output) const {
    return backward(pass, saved, d_output, false);
  }
  void backward_weights(Pass& pass, const Saved& saved) const;

 private:
  /// This stage's share of the encoder, or of the other stack.
  struct Section {
    Section(const Blueprint& plan, Side side, Range stack_parts, Range stage_parts);

    Range parts;
    bool ends;  ///< it has the stack's last layer
    std::optional<Embedding> embedding;
    Stack stack;

    bool empty() const { return parts.count == 0; }
    Tensor forward(Pass& pass, SavedSide& saved, const Boundary& input) const;
    Tensor backward(Pass& pass, SavedSide& saved, const Boundary& d_output, bool with_weights) const;
    void backward_weights(Pass& pass, const SavedSide& saved) const;
  };

  Boundary backward(Pass& pass, Saved& saved, const Boundary& d_output, bool with_weights) const;

  Section source_, input_;
  std::optional<Head> head_;
};

}  // namespace megatrain
