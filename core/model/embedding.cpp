#include "core/model/embedding.hpp"

#include "core/model/initial_weights.hpp"
#include "core/model/token_ring.hpp"

namespace megatrain {
namespace {

Parameter token_matrix(const ModelConfig& model, const std::string& name, int64_t vocab) {
  Distribution initial = initial_weights(model, Role::tokens, vocab, model.hidden);
  if (name.ends_with(shared_token_table)) initial.zero_row = model.padding_row();
  return {name, vocab, model.hidden, initial, Split::rows};
}

TokenWeights token_table(const Blueprint& plan, Side side) {
  if (side == Side::input || plan.model.source_vocab == 0) return {plan, shared_token_table, plan.model.vocab};
  return {plan, prefix_of(side) + shared_token_table, plan.model.source_vocab};
}

}  // namespace

TokenWeights::TokenWeights(const Blueprint& plan, const std::string& name, int64_t vocab)
    : weight(plan.table.declare_alone(token_matrix(plan.model, name, vocab), 8)), ids(plan.own(vocab)) {}

Embedding::Embedding(const Blueprint& plan, Side side)
    : side_(side),
      tokens_(token_table(plan, side)),
      position_rows_{plan.model.position_offset, plan.model.context},
      sinusoidal_(plan.model.positions == Positions::sinusoidal),
      dropout_(plan.dropout(plan.model.embedding_dropout, prefix_of(side) + "embedding")) {
  const ModelConfig& model = plan.model;
  const std::string name = prefix_of(side) + "embedding/";
  const auto table = [&](const std::string& kind, int64_t rows) {
    const Distribution initial = initial_weights(model, Role::positions, rows, model.hidden);
    return &plan.table.declare({{name + kind + "/weight", rows, model.hidden, initial}});
  };
  const bool learned = model.positions == Positions::learned;
  if (learned || model.token_types > 0 || model.norms == NormPlacement::post) bucket_ = plan.table.open_bucket();
  if (learned) positions_ = table("positions", position_rows_.end());
  if (model.token_types > 0) types_ = table("types", model.token_types);
  if (model.norms == NormPlacement::post) norm_.emplace(plan, name + "norm");
}

std::vector<int> Embedding::buckets() const {
  return bucket_ ? std::vector{tokens_.weight.bucket, *bucket_} : std::vector{tokens_.weight.bucket};
}

Tensor Embedding::forward(Pass& pass, Saved& saved) const {
  const PackedTokens& tokens = pass.batch.tokens(side_);
  pass.parameters.acquire(tokens_.weight.bucket);
  if (bucket_) pass.parameters.acquire(*bucket_);
  const Tensor& table = tokens_.weight.value;
  const Tensor sum = pass.arena->take(table.dtype, tokens.rows.own.count(), table.cols);
  sum_to_own_rows(pass, sum, [&](Range rows, const Tensor& term) {
    const bool own = rows.first == pass.tensor_group.rank() * rows.count;  // only their owner adds the positions
    launch(
        pass.backend,
        Embed{.ids = tokens.ids.elements(rows),
              .positions = tokens.positions.elements(rows),
              .scales = tokens.scales.elements(rows),
              .tokens = table,
              .known_ids = tokens_.ids,
              .position_table = own && positions_ != nullptr ? positions_->value.row_range(position_rows_) : Tensor{},
              .bias = own && types_ != nullptr ? types_->value : Tensor{},
              .fixed_position_table = own && sinusoidal_ ? pass.position_table : Tensor{},
              .output = term});
  });
  const Tensor normed = norm_ ? norm_->forward(pass, saved.norm, sum) : sum;
  pass.parameters.release(tokens_.weight.bucket);
  if (bucket_) pass.parameters.release(*bucket_);
  return pass.dropped(normed, dropout_, tokens.rows.own);
}

void Embedding::backward_input(Pass& pass, Saved& saved, const Tensor& d_y) const {
  saved.d_sum = pass.dropped(d_y, dropout_, pass.batch.tokens(side_).rows.own);
  if (!norm_ || !bucket_) return;
  pass.parameters.acquire(*bucket_);
  saved.d_sum = norm_->backward_input(pass, saved.norm, saved.d_sum);
  pass.parameters.release(*bucket_);
}

void Embedding::backward_weights(Pass& pass, const Saved& saved) const {
  const PackedTokens& tokens = pass.batch.tokens(side_);
  if (bucket_) {
    pass.parameters.open_gradients(*bucket_);
    if (positions_ != nullptr) {
      launch(pass.backend,
             EmbedBackward{tokens.by_position, {}, saved.d_sum, positions_->gradient.row_range(position_rows_)});
    }
    if (types_ != nullptr) launch(pass.backend, AddColumnSums{saved.d_sum, types_->gradient.row_range({0, 1})});
    if (norm_) norm_->backward_weights(pass, saved.norm);
    pass.parameters.gradients_ready(*bucket_);
  }
  const Arena::Scope scope(pass.workspace.scratch);
  const Tensor d_all = gather_rows(pass, saved.d_sum);
  pass.parameters.open_gradients(tokens_.weight.bucket);
  launch(pass.backend, EmbedBackward{tokens.by_id, tokens.scales, d_all, tokens_.weight.gradient});
  pass.parameters.gradients_ready(tokens_.weight.bucket);
}

}  // namespace megatrain
