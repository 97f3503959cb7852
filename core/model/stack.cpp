#include "core/model/stack.hpp"

namespace megatrain {
namespace {

bool parks(const Pass& pass) { return pass.recompute == Recompute::full || pass.host != nullptr; }

/// A pass whose results go to the empty workspace, until the end of this object's life.
class InWorkspace : public Pass {
 public:
  explicit InWorkspace(const Pass& outer) : Pass(outer), scope_(outer.workspace.block), kept_(*outer.arena) {
    arena = &workspace.block;
  }

  Tensor copy_of(const Tensor& values) { return copy_into(arena->take_like(values), values); }

  /// Copies out all that the workspace holds.
  Tensor park() {
    const Tensor room = (host != nullptr ? *host : kept_).take(DType::byte, 1, arena->used());
    return copy_into(room, arena->contents());
  }
  void restore(const Tensor& parked) {
    if (parks(*this)) copy_of(parked);
  }

 private:
  Arena::Scope scope_;
  Arena& kept_;
};

}  // namespace

Stack::Stack(const Blueprint& plan, Side side, Range layers) : side_(side) {
  for (int64_t layer = layers.first; layer < layers.end(); ++layer) blocks_.emplace_back(plan, side, layer);
}

Tensor Stack::forward(Pass& pass, Saved& saved, Tensor x, const Tensor& encoded, int64_t count) const {
  saved.blocks.resize(blocks_.size());
  saved.encoded = encoded;
  for (int64_t i = 0; i < count; ++i) {
    const Block& block = blocks_[i];
    SavedBlock& own = saved.blocks[i];
    pass.parameters.acquire(block.bucket());
    if (pass.training && !parks(pass)) {
      x = block.forward(pass, own.block, x, encoded);
    } else {
      InWorkspace inner(pass);
      own.x = pass.training ? inner.copy_of(x) : x;
      if (pass.training && pass.recompute == Recompute::full) own.parked = inner.park();
      x = pass.copy_into(x, block.forward(inner, own.block, own.x, encoded));
      if (pass.training && pass.recompute != Recompute::full) own.parked = inner.park();
    }
    pass.parameters.release(block.bucket());
  }
  return x;
}

Tensor Stack::backward(Pass& pass, Saved& saved, Tensor d_y, const Tensor& d_encoded) const {
  const Tensor room = take_stream(pass, d_y);
  for (int64_t i = size(); i-- > 0;) {
    InWorkspace inner(pass);
    inner.restore(saved.blocks[i].parked);
    const Tensor d_x = input_half(inner, saved, i, d_y, d_encoded);
    weight_half(inner, saved, i);
    d_y = pass.copy_into(room, d_x);
  }
  return d_y;
}

Tensor Stack::backward_input(Pass& pass, Saved& saved, Tensor d_y, const Tensor& d_encoded) const {
  const Tensor room = parks(pass) ? take_stream(pass, d_y) : Tensor{};
  for (int64_t i = size(); i-- > 0;) {
    if (parks(pass)) {
      InWorkspace inner(pass);
      inner.restore(saved.blocks[i].parked);
      d_y = pass.copy_into(room, input_half(inner, saved, i, inner.copy_of(d_y), d_encoded));
      saved.blocks[i].parked = inner.park();
    } else {
      d_y = input_half(pass, saved, i, d_y, d_encoded);
    }
  }
  return d_y;
}

void Stack::backward_weights(Pass& pass, const Saved& saved) const {
  for (int64_t i = size(); i-- > 0;) {
    InWorkspace inner(pass);
    inner.restore(saved.blocks[i].parked);
    weight_half(inner, saved, i);
  }
}

Tensor Stack::input_half(Pass& pass, Saved& saved, int64_t index, const Tensor& d_y, const Tensor& d_encoded) const {
  const Block& block = blocks_[index];
  SavedBlock& own = saved.blocks[index];
  pass.parameters.acquire(block.bucket());
  if (pass.recompute == Recompute::full) block.forward(pass, own.block, own.x, saved.encoded);
  const Tensor d_x = block.backward_input(pass, own.block, d_y, d_encoded);
  pass.parameters.release(block.bucket());
  return d_x;
}

void Stack::weight_half(Pass& pass, const Saved& saved, int64_t index) const {
  pass.parameters.open_gradients(bucket(index));
  blocks_[index].backward_weights(pass, saved.blocks[index].block);
  pass.parameters.gradients_ready(bucket(index));
}

/// Room for this rank's rows of the residual stream.
Tensor Stack::take_stream(Pass& pass, const Tensor& like) const {
  return blocks_.empty() ? Tensor{}
                         : pass.arena->take(like.dtype, pass.batch.tokens(side_).rows.own.count(), like.cols);
}

}  // namespace megatrain
