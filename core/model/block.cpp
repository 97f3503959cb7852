#include "core/model/block.hpp"

namespace megatrain {
namespace {

std::string name_of(Side side, int64_t layer, std::string_view branch) {
  return fmt::format("{}layers/{}/{}", prefix_of(side), layer, branch);
}

AttentionMask mask_of(const ModelConfig& model, Side side, int64_t layer) {
  using enum AttentionMask::Kind;
  if (side == Side::source || model.objective == Objective::masked) return {};
  const AttentionSpan span = model.span_of(layer);
  if (span == AttentionSpan::global) return {causal};
  return {span == AttentionSpan::local ? local : chunked, static_cast<int>(model.window)};
}

Tensor take_rows(Pass& pass, const Tensor& input, const Tensor& indices) {
  const Tensor output = pass.arena->take(input.dtype, indices.cols, input.cols);
  launch(pass.backend, TakeRows{input, indices, output});
  return output;
}

}  // namespace

Block::Block(const Blueprint& plan, Side side, int64_t layer)
    : bucket_(plan.table.open_bucket()),
      side_(side),
      last_(side == Side::input && layer + 1 == plan.model.layers),
      attention_(plan, name_of(side, layer, "attention"), mask_of(plan.model, side, layer),
                 side == Side::input ? static_cast<int>(2 * layer) : -1),
      feed_forward_(plan, name_of(side, layer, "feed_forward")) {
  if (side == Side::input && plan.model.objective == Objective::seq2seq)
    cross_attention_.emplace(plan, name_of(side, layer, "cross_attention"), static_cast<int>(2 * layer + 1));
}

Tensor Block::forward(Pass& pass, Saved& saved, const Tensor& x, const Tensor& encoded) const {
  const PackedTokens& tokens = pass.batch.tokens(side_);
  Tensor y = attention_.forward(pass, saved.attention, x, tokens.rows.own, tokens);
  if (cross_attention_) y = cross_attention_->forward(pass, saved.cross_attention, y, tokens.rows.own, encoded);
  if (last_) y = take_rows(pass, y, pass.batch.target_rows);
  const SharedRows& rows = last_ ? pass.batch.targets : tokens.rows;
  return feed_forward_.forward(pass, saved.feed_forward, y, rows.own, rows.all);
}

Tensor Block::backward_input(Pass& pass, Saved& saved, const Tensor& d_y, const Tensor& d_encoded) const {
  Tensor d_x = feed_forward_.backward_input(pass, saved.feed_forward, d_y);
  if (last_) d_x = take_rows(pass, d_x, pass.batch.target_of_row);
  if (cross_attention_) d_x = cross_attention_->backward_input(pass, saved.cross_attention, d_x, d_encoded);
  return attention_.backward_input(pass, saved.attention, d_x);
}

void Block::backward_weights(Pass& pass, const Saved& saved) const {
  attention_.backward_weights(pass, saved.attention);
  if (cross_attention_) cross_attention_->backward_weights(pass, saved.cross_attention);
  feed_forward_.backward_weights(pass, saved.feed_forward);
}

}  // namespace megatrain
