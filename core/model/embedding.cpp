#include "core/model/embedding.hpp"

namespace megatrain {

const Weight& declare_token_table(const Blueprint& plan) {
  Distribution initial = usual_weights;
  initial.zero_row = plan.model.padding_row();
  return plan.table.declare_alone({"embedding/tokens/weight", plan.model.vocab, plan.model.hidden, initial}, 8);
}

Embedding::Embedding(const Blueprint& plan)
    : tokens_(declare_token_table(plan)),
      bucket_(plan.table.open_bucket()),
      position_rows_{plan.model.position_offset, plan.model.context},
      dropout_(plan.dropout(plan.model.dropout, "embedding")) {
  const ModelConfig& model = plan.model;
  if (model.positions == Positions::learned) {
    positions_ =
        &plan.table.declare({{"embedding/positions/weight", position_rows_.end(), model.hidden, usual_weights}});
  }
  if (model.token_types > 0) {
    types_ = &plan.table.declare({{"embedding/types/weight", model.token_types, model.hidden, usual_weights}});
  }
  if (model.norms == NormPlacement::post) norm_.emplace(plan, "embedding/norm");
}

Tensor Embedding::forward(Pass& pass, Saved& saved) const {
  pass.parameters.acquire(tokens_.bucket);
  pass.parameters.acquire(bucket_);
  const MicroBatch& batch = pass.batch;
  const Tensor sum = pass.arena.take(tokens_.value.dtype, batch.tokens.count(), tokens_.value.cols);
  launch(pass.backend, Embed{.ids = batch.ids,
                             .positions = batch.tokens.positions,
                             .scales = batch.scales,
                             .tokens = tokens_.value,
                             .position_table = positions_ ? positions_->value.row_range(position_rows_) : Tensor{},
                             .bias = types_ ? types_->value : Tensor{},
                             .output = sum});
  return pass.dropped(norm_ ? norm_->forward(pass, saved.norm, sum) : sum, dropout_, batch.tokens);
}

void Embedding::backward_input(Pass& pass, Saved& saved, const Tensor& d_y) const {
  pass.parameters.acquire(bucket_);
  const Tensor d_kept = pass.dropped(d_y, dropout_, pass.batch.tokens);
  saved.d_sum = norm_ ? norm_->backward_input(pass, saved.norm, d_kept) : d_kept;
}

void Embedding::backward_weights(Pass& pass, const Saved& saved) const {
  const MicroBatch& batch = pass.batch;
  launch(pass.backend, EmbedBackward{batch.by_id, batch.scales, saved.d_sum, tokens_.gradient});
  if (positions_)
    launch(pass.backend,
           EmbedBackward{batch.by_position, {}, saved.d_sum, positions_->gradient.row_range(position_rows_)});
  if (types_) launch(pass.backend, AddColumnSums{saved.d_sum, types_->gradient.row_range({0, 1})});
  if (norm_) norm_->backward_weights(pass, saved.norm);
  pass.parameters.gradients_ready(bucket_);
}

}  // namespace megatrain
