#include "core/model/stage.hpp"

namespace megatrain {

Stage::Stage(const Blueprint& plan, Range layers) : hidden_(plan.model.hidden) {
  if (layers.first == 0) embedding_.emplace(plan);
  for (int64_t layer = layers.first; layer < layers.end(); ++layer) blocks_.emplace_back(plan, layer);
  if (layers.end() == plan.model.layers) head_.emplace(plan);
}

Boundary Stage::forward(Pass& pass, Saved& saved, const Boundary& input) const {
  saved.blocks.resize(blocks_.size());
  Tensor x = embedding_ ? embedding_->forward(pass, saved.embedding) : input[0];
  for (size_t i = 0; i < blocks_.size(); ++i) {
    const int64_t before = pass.arena.used();
    const Tensor y = blocks_[i].forward(pass, saved.blocks[i], x);
    if (pass.training) {
      x = y;
    } else {  // nothing is saved, so every layer can use the same memory
      x = x.row_range({0, y.rows});
      pass.backend.copy(y.data, x.data, y.bytes());
      pass.arena.rewind(before);
    }
  }
  if (!head_) return {x};
  head_->forward(pass, saved.head, x);
  return {};
}

Boundary Stage::backward(Pass& pass, Saved& saved, const Boundary& d_output) const {
  Tensor d_y = head_ ? head_->backward_input(pass, saved.head) : d_output[0];
  if (head_) head_->backward_weights(pass, saved.head);
  const Tensor d_even = pass.arena.take(d_y.dtype, pass.batch.tokens.count(), hidden_);
  const Tensor d_odd = pass.arena.take_like(d_even);
  for (size_t i = blocks_.size(); i-- > 0;) {
    const Arena::Scope scope(pass.arena);
    const Tensor& d_x = i % 2 == 0 ? d_even : d_odd;
    blocks_[i].backward_input(pass, saved.blocks[i], d_y, d_x);
    blocks_[i].backward_weights(pass, saved.blocks[i]);
    d_y = d_x;
  }
  if (!embedding_) return {d_y};
  embedding_->backward_input(pass, saved.embedding, d_y);
  embedding_->backward_weights(pass, saved.embedding);
  return {};
}

Boundary Stage::backward_input(Pass& pass, Saved& saved, const Boundary& d_output) const {
  Tensor d_y = head_ ? head_->backward_input(pass, saved.head) : d_output[0];
  for (size_t i = blocks_.size(); i-- > 0;) {
    const Tensor d_x = pass.arena.take(d_y.dtype, pass.batch.tokens.count(), hidden_);
    blocks_[i].backward_input(pass, saved.blocks[i], d_y, d_x);
    d_y = d_x;
  }
  if (!embedding_) return {d_y};
  embedding_->backward_input(pass, saved.embedding, d_y);
  return {};
}

void Stage::backward_weights(Pass& pass, const Saved& saved) const {
  if (head_) head_->backward_weights(pass, saved.head);
  for (size_t i = blocks_.size(); i-- > 0;) blocks_[i].backward_weights(pass, saved.blocks[i]);
  if (embedding_) embedding_->backward_weights(pass, saved.embedding);
}

}  // namespace megatrain
