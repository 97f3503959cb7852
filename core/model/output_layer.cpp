#include "core/model/output_layer.hpp"

#include "core/model/token_ring.hpp"

namespace megatrain {
namespace {

constexpr int64_t tile_width = 2048;
/// Each pass over the table reads it twice and rewrites its gradient, so it should serve as many rows as memory allows.
constexpr int64_t most_kept_weights = int64_t{1} << 27;

}  // namespace

OutputLayer::OutputLayer(const Blueprint& plan)
    : vocab_(plan.model.vocab), table_(plan, plan.model.tied ? shared_token_table : "head/output/weight", vocab_) {
  if (plan.model.objective != Objective::masked) return;
  plan.table.open_bucket();
  bias_ = &plan.table.declare({{"head/output/bias", 0, vocab_, {}, Split::columns}});
}

std::vector<int> OutputLayer::buckets() const {
  return bias_ != nullptr ? std::vector{table_.weight.bucket, bias_->bucket} : std::vector{table_.weight.bucket};
}

Tensor OutputLayer::forward(Pass& pass, const Tensor& features) const {
  const auto each_bucket = [&](void (ParameterAccess::*call)(int)) {
    (pass.parameters.*call)(table_.weight.bucket);
    if (bias_ != nullptr) (pass.parameters.*call)(bias_->bucket);
  };
  each_bucket(&ParameterAccess::acquire);
  if (pass.training) each_bucket(&ParameterAccess::open_gradients);
  Tensor d_features;
  if (pass.outputs.logits) {
    write_logits(pass, features);
  } else {
    d_features = add_loss(pass, features);
  }
  each_bucket(&ParameterAccess::release);
  if (pass.training) each_bucket(&ParameterAccess::gradients_ready);
  return d_features;
}

Tensor OutputLayer::add_loss(Pass& pass, const Tensor& features) const {
  Arena& scratch = pass.workspace.scratch;
  const Arena::Scope scope(scratch);
  const Tensor all = gather_rows(pass, features);
  const Tensor losses = pass.outputs.losses ? pass.outputs.losses : scratch.take(DType::fp32, 1, all.rows);
  const Tensor d_all = pass.training ? scratch.take(DType::fp32, all.rows, all.cols) : Tensor{};
  const int64_t most_rows = round_rows(most_kept_weights / ceil_div(vocab_, pass.tensor_group.size()));
  for (int64_t chunk = 0; chunk * most_rows < all.rows; ++chunk) {
    const Range rows = Range{0, all.rows}.chunk(chunk, most_rows);
    add_loss(pass,
             {all.row_range(rows), pass.batch.labels.elements(rows), losses.elements(rows), d_all.row_range(rows)});
  }
  const Range own{pass.tensor_group.rank() * features.rows, features.rows};
  if (pass.loss_sum) launch(pass.backend, AddToTotal{losses.elements(own), pass.loss_sum});
  if (!pass.training) return {};

  const Tensor d_features = pass.arena->take_like(features);
  sum_to_own_rows(pass, d_features, [&](Range rows, const Tensor& term) {
    launch(pass.backend, Convert{d_all.row_range(rows), term});
  });
  return d_features;
}

void OutputLayer::add_loss(Pass& pass, const Rows& rows) const {
  Backend& backend = pass.backend;
  Arena& scratch = pass.workspace.scratch;
  const Arena::Scope scope(scratch);
  const Weight& table = table_.weight;
  const int64_t count = rows.features.rows;
  const Tensor weights = pass.training ? scratch.take(table.value.dtype, table.value.rows, count) : Tensor{};
  const Tensor shifts = scratch.take(DType::fp32, tiles(), count);
  const auto tile_at = [&](int64_t tile) {
    const Range range = table_rows(tile);
    return LogitTile{.classes = {table_.ids.first + range.first, real_rows(tile).count},
                     .labels = rows.labels,
                     .weights = weights ? weights.row_range(range).reshaped(count, range.count) : weights,
                     .shifts = shifts.row_range({tile, 1})};
  };

  const Tensor own_summaries = scratch.take(DType::fp32, count, LogitSummary::floats);
  for (int64_t tile = 0; tile < tiles(); ++tile) {
    const Arena::Scope tile_scope(scratch);
    const Tensor logits = take_logits(pass, rows.features, tile);
    launch(backend, SummarizeLogits{tile_at(tile), logits, bias(tile), table.value.dtype, tile == 0, own_summaries});
  }
  const Tensor summaries = scratch.take_like(own_summaries);
  launch(backend, FinishLoss{gather_rows(pass, own_summaries), rows.labels, summaries, rows.losses});
  if (!pass.training) return;

  for (int64_t tile = tiles(); tile-- > 0;) {
    launch(backend, LogitGradient{tile_at(tile), summaries, vocab_, static_cast<float>(pass.loss.label_smoothing),
                                  static_cast<float>(pass.loss.z_loss), pass.gradient_scale});
    const Tensor d_logits = tile_at(tile).weights;
    const Tensor d_table = table.gradient.row_range(table_rows(tile));
    backend.gemm({.a = d_logits,
                  .b = table.value.row_range(table_rows(tile)),
                  .c = rows.d_features,
                  .accumulate = tile + 1 < tiles()});
    backend.gemm({.a = d_logits, .b = rows.features, .c = d_table, .transpose_a = true, .accumulate = true});
    if (bias(tile)) {
      const Range real = real_rows(tile);
      launch(backend, AddColumnSums{d_logits.column_range({0, real.count}), bias_->gradient.elements(real)});
    }
  }
}

void OutputLayer::write_logits(Pass& pass, const Tensor& features) const {
  for (int64_t tile = 0; tile < tiles(); ++tile) {
    const Arena::Scope scope(pass.workspace.scratch);
    const Tensor output = pass.outputs.logits.column_range(real_rows(tile));
    launch(pass.backend, CopyLogits{take_logits(pass, features, tile), output, bias(tile)});
  }
}

int64_t OutputLayer::tiles() const { return ceil_div(table_.weight.value.rows, tile_width); }

Range OutputLayer::table_rows(int64_t tile) const { return Range{0, table_.weight.value.rows}.chunk(tile, tile_width); }

/// In the scratch arena, before the bias.
Tensor OutputLayer::take_logits(Pass& pass, const Tensor& features, int64_t tile) const {
  const Tensor rows = table_.weight.value.row_range(table_rows(tile));
  const Tensor logits = pass.workspace.scratch.take(DType::fp32, features.rows, rows.rows);
  pass.backend.gemm({.a = features, .b = rows, .c = logits, .transpose_b = true});
  return logits;
}

}  // namespace megatrain
