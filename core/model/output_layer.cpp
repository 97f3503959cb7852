#include "core/model/output_layer.hpp"

#include "core/model/token_ring.hpp"

namespace megatrain {
namespace {

/// Each pass over the table reads it twice and rewrites its gradient, so it should serve as many rows as memory allows.
/// A micro-batch of more rows has a larger device.
int64_t most_kept_weights(int64_t rows) { return std::clamp(rows << 15, int64_t{1} << 27, int64_t{1} << 30); }

/// Cuts this rank's table, padding included. Narrow tiles suit a CPU's few rows, and wide ones' GEMMs fill a GPU.
class Tiles {
 public:
  Tiles(const Weight& table, int64_t rows) : all_{0, table.value.rows}, width_(rows > 4096 ? 8192 : 2048) {}

  int64_t count() const { return ceil_div(all_.count, width_); }
  Range operator[](int64_t tile) const { return all_.chunk(tile, width_); }

 private:
  Range all_;
  int64_t width_;
};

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
  const int64_t most_rows = round_rows(most_kept_weights(all.rows) / ceil_div(vocab_, pass.tensor_group.size()));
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
  const Tiles tiles(table, count);
  const Tensor shifts = scratch.take(DType::fp32, tiles.count(), count);
  const auto tile_at = [&](int64_t tile) {
    const Range range = tiles[tile];
    return LogitTile{.classes = {table_.ids.first + range.first, real(range).count},
                     .labels = rows.labels,
                     .weights = weights ? weights.row_range(range).reshaped(count, range.count) : weights,
                     .shifts = shifts.row_range({tile, 1})};
  };

  const Tensor own_summaries = scratch.take(DType::fp32, count, LogitSummary::floats);
  for (int64_t tile = 0; tile < tiles.count(); ++tile) {
    const Arena::Scope tile_scope(scratch);
    const Tensor logits = take_logits(pass, rows.features, tiles[tile]);
    launch(backend,
           SummarizeLogits{tile_at(tile), logits, bias(tiles[tile]), table.value.dtype, tile == 0, own_summaries});
  }
  const Tensor summaries = scratch.take_like(own_summaries);
  launch(backend, FinishLoss{gather_rows(pass, own_summaries), rows.labels, summaries, rows.losses});
  if (!pass.training) return;

  for (int64_t tile = tiles.count(); tile-- > 0;) {
    launch(backend, LogitGradient{tile_at(tile), summaries, vocab_, static_cast<float>(pass.loss.label_smoothing),
                                  static_cast<float>(pass.loss.z_loss), pass.gradient_scale});
    const Tensor d_logits = tile_at(tile).weights;
    const Tensor d_table = table.gradient.row_range(tiles[tile]);
    backend.gemm({.a = d_logits,
                  .b = table.value.row_range(tiles[tile]),
                  .c = rows.d_features,
                  .accumulate = tile + 1 < tiles.count()});
    backend.gemm({.a = d_logits, .b = rows.features, .c = d_table, .transpose_a = true, .accumulate = true});
    if (bias(tiles[tile])) {
      const Range ids = real(tiles[tile]);
      launch(backend, AddColumnSums{d_logits.column_range({0, ids.count}), bias_->gradient.elements(ids)});
    }
  }
}

void OutputLayer::write_logits(Pass& pass, const Tensor& features) const {
  const Tiles tiles(table_.weight, features.rows);
  for (int64_t tile = 0; tile < tiles.count(); ++tile) {
    const Arena::Scope scope(pass.workspace.scratch);
    const Tensor output = pass.outputs.logits.column_range(real(tiles[tile]));
    launch(pass.backend, CopyLogits{take_logits(pass, features, tiles[tile]), output, bias(tiles[tile])});
  }
}

/// In the scratch arena, before the bias.
Tensor OutputLayer::take_logits(Pass& pass, const Tensor& features, Range tile) const {
  const Tensor rows = table_.weight.value.row_range(tile);
  const Tensor logits = pass.workspace.scratch.take(DType::fp32, features.rows, rows.rows);
  pass.backend.gemm({.a = features, .b = rows, .c = logits, .transpose_b = true});
  return logits;
}

}  // namespace megatrain
