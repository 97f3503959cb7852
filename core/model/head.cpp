#include "core/model/head.hpp"

#include <cmath>

#include "core/model/embedding.hpp"

namespace megatrain {
namespace {

constexpr int64_t logits_at_once = 1 << 24;

Distribution dense_weights(const ModelConfig& model) {
  const Distribution uniform{Distribution::Kind::uniform, 1.0F / std::sqrt(static_cast<float>(model.hidden))};
  return model.family == Family::roberta ? uniform : usual_weights;
}

}  // namespace

Head::Head(const Blueprint& plan)
    : tokens_(declare_token_table(plan)),
      bucket_(plan.table.open_bucket()),
      dense_(plan.table, {"head/dense"}, plan.model.hidden, plan.model.hidden, Split::none, dense_weights(plan.model)),
      norm_(plan, "head/norm"),
      bias_(plan.table.declare({{"head/output/bias", 0, plan.model.vocab}})) {
  if (plan.model.norms == NormPlacement::pre) final_norm_.emplace(plan, "final_norm");
}

void Head::forward(Pass& pass, Saved& saved, const Tensor& x) const {
  pass.parameters.acquire(bucket_);
  saved.dense.x = final_norm_ ? final_norm_->forward(pass, saved.final_norm, x) : x;
  saved.before_activation = pass.arena.take_like(x);
  dense_.multiply(pass, saved.dense.x, saved.before_activation, dense_.bias());
  const Tensor activated = pass.arena.take_like(x);
  launch(pass.backend, Gelu{saved.before_activation, activated});
  const Tensor features = norm_.forward(pass, saved.norm, activated);

  saved.d_features = pass.arena.take_like(x);
  const int64_t chunk_rows = round_rows(logits_at_once / tokens_.value.rows);
  for (int64_t chunk = 0; chunk * chunk_rows < x.rows; ++chunk) {
    const Range rows = Range{0, x.rows}.chunk(chunk, chunk_rows);
    score(pass, features.row_range(rows), pass.batch.labels.elements(rows), saved.d_features.row_range(rows));
  }
}

void Head::score(Pass& pass, const Tensor& features, const Tensor& labels, const Tensor& d_features) const {
  Backend& backend = pass.backend;
  const Arena::Scope scope(pass.arena);
  const int64_t vocab = bias_.value.cols;
  const Tensor logits = pass.arena.take(DType::fp32, features.rows, tokens_.value.rows);
  const Tensor d_logits = pass.training ? pass.arena.take(features.dtype, logits.rows, logits.cols) : Tensor{};
  const Tensor losses = pass.arena.take(DType::fp32, 1, features.rows);
  backend.gemm({.a = features, .b = tokens_.value, .c = logits, .transpose_b = true});
  launch(backend, CrossEntropy{logits, bias_.value, labels, vocab, losses, d_logits, pass.gradient_scale});
  launch(backend, AddToTotal{losses, pass.loss_sum});
  if (!pass.training) return;

  backend.gemm({.a = d_logits, .b = tokens_.value, .c = d_features});
  backend.gemm({.a = d_logits, .b = features, .c = tokens_.gradient, .transpose_a = true, .accumulate = true});
  launch(backend, AddColumnSums{d_logits.column_range({0, vocab}), bias_.gradient});
}

Tensor Head::backward_input(Pass& pass, Saved& saved) const {
  pass.parameters.acquire(bucket_);
  saved.dense.d_y = norm_.backward_input(pass, saved.norm, saved.d_features);
  launch(pass.backend, GeluBackward{saved.before_activation, saved.dense.d_y});
  const Tensor d_x = pass.arena.take_like(saved.d_features);
  dense_.input_gradient(pass, saved.dense.d_y, d_x);
  return final_norm_ ? final_norm_->backward_input(pass, saved.final_norm, d_x) : d_x;
}

void Head::backward_weights(Pass& pass, const Saved& saved) const {
  norm_.backward_weights(pass, saved.norm);
  dense_.add_weight_gradient(pass, saved.dense.x, saved.dense.d_y);
  dense_.add_bias_gradient(pass, saved.dense.d_y);
  if (final_norm_) final_norm_->backward_weights(pass, saved.final_norm);
  pass.parameters.gradients_ready(bucket_);
}

}  // namespace megatrain
