#include "core/model/branches.hpp"

#include <cmath>

namespace megatrain {
namespace {

/// Turns the query and key of `packed`, [rows, 3 * width], if positions are rotary.
void rotate(Pass& pass, const Tensor& packed, bool inverse) {
  if (!pass.rotary_table) return;
  launch(pass.backend,
         Rotate{packed.column_range({0, packed.cols / 3 * 2}), pass.rotary_table, pass.batch.all_positions, inverse});
}

}  // namespace

SelfAttention::SelfAttention(const Blueprint& plan, const std::string& name)
    : projection_(plan.table, {name + "/query", name + "/key", name + "/value"}, plan.model.hidden, plan.model.hidden),
      output_(plan.table, name + "/output", plan.model.hidden, plan.model.hidden),
      heads_(Range{0, plan.model.heads}.part(plan.table.tensor_rank(), plan.table.tensor_size())),
      scale_(1.0F / std::sqrt(static_cast<float>(plan.model.head_size))),
      dropout_(plan.dropout(plan.model.attention_dropout, name + "/weights")) {}

Branch SelfAttention::forward(Pass& pass, Saved& saved, const Tensor& x) const {
  const Tensor packed = projection_.forward(pass, saved.projection, x);  // [rows, 3 * width]
  rotate(pass, packed, false);
  const int64_t width = packed.cols / 3;
  saved.attention = {.query = packed.column_range({0, width}),
                     .key = packed.column_range({width, width}),
                     .value = packed.column_range({2 * width, width}),
                     .output = pass.arena.take(packed.dtype, packed.rows, width),
                     .log_sums = pass.arena.take(DType::fp32, packed.rows, heads_.count),
                     .heads = static_cast<int>(heads_.count),
                     .kv_heads = static_cast<int>(heads_.count),
                     .first_head = static_cast<int>(heads_.first),
                     .scale = scale_,
                     .dropout = pass.dropout(dropout_),
                     .segments = pass.batch.segments,
                     .segment_starts = pass.batch.segment_starts,
                     .key_starts = pass.batch.segment_starts,
                     .longest = pass.longest};
  pass.backend.attention(saved.attention);
  return output_.forward(pass, saved.output, saved.attention.output);
}

Tensor SelfAttention::backward_input(Pass& pass, Saved& saved, const Tensor& d_y) const {
  const Tensor d_output = output_.backward_input(pass, saved.output, d_y);
  const Tensor d_packed = pass.arena.take(d_output.dtype, d_output.rows, 3 * d_output.cols);
  const auto third = [&](int index) { return d_packed.column_range(Range{0, d_packed.cols}.part(index, 3)); };
  pass.backend.attention_backward(saved.attention, {d_output, third(0), third(1), third(2)});
  rotate(pass, d_packed, true);
  return projection_.backward_input(pass, saved.projection, d_packed);
}

void SelfAttention::backward_weights(Pass& pass, const Saved& saved) const {
  projection_.backward_weights(pass, saved.projection);
  output_.backward_weights(pass, saved.output);
}

FeedForward::FeedForward(const Blueprint& plan, const std::string& name)
    : up_(plan.table, {name + "/up"}, plan.model.hidden, plan.model.ffn),
      down_(plan.table, name + "/down", plan.model.ffn, plan.model.hidden) {}

Branch FeedForward::forward(Pass& pass, Saved& saved, const Tensor& x) const {
  saved.before_activation = up_.forward(pass, saved.up, x);  // [rows, ffn]
  const Tensor activated = pass.arena.take_like(saved.before_activation);
  launch(pass.backend, Gelu{saved.before_activation, activated});
  return down_.forward(pass, saved.down, activated);
}

Tensor FeedForward::backward_input(Pass& pass, Saved& saved, const Tensor& d_y) const {
  const Tensor gradient = down_.backward_input(pass, saved.down, d_y);
  launch(pass.backend, GeluBackward{saved.before_activation, gradient});
  return up_.backward_input(pass, saved.up, gradient);
}

void FeedForward::backward_weights(Pass& pass, const Saved& saved) const {
  up_.backward_weights(pass, saved.up);
  down_.backward_weights(pass, saved.down);
}

std::vector<float> rotary_table(int64_t positions, int64_t head_size) {
  const int64_t half = head_size / 2;
  std::vector<float> table(positions * head_size);
  for (int64_t i = 0; i < half; ++i) {
    const float frequency = 1.0F / std::pow(10000.0F, static_cast<float>(i) / static_cast<float>(half));
    for (int64_t position = 0; position < positions; ++position) {
      const float angle = static_cast<float>(position) * frequency;
      table[position * head_size + i] = std::cos(angle);
      table[position * head_size + half + i] = std::sin(angle);
    }
  }
  return table;
}

}  // namespace megatrain
