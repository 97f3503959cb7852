#include "core/model/attention_layers.hpp"

#include <cmath>

namespace megatrain {
namespace {

LinearPart query_part(const ModelConfig& model, const std::string& name) {
  return {name + "/query", Role::query, model.heads * model.head_size};
}

LinearPart shared_part(const ModelConfig& model, const std::string& name) {
  return {name, Role::key_or_value, model.kv_heads * model.head_size};
}

}  // namespace

Heads::Heads(const Blueprint& plan, const std::string& name, AttentionMask mask, int site)
    : output_(plan, name + "/output", Role::attention_output, plan.model.heads * plan.model.head_size),
      heads_(plan.own(plan.model.heads)),
      kv_heads_(plan.own(plan.model.kv_heads).count),
      size_(plan.model.head_size),
      scale_(plan.model.scale_scores ? 1.0F / std::sqrt(static_cast<float>(size_)) : 1.0F),
      mask_(mask),
      dropout_(plan.dropout(plan.model.attention_dropout, name + "/weights")),
      site_(site) {}

Tensor Heads::forward(Pass& pass, Saved& saved, const Skip& skip, Attention attention,
                      const Tensor& keys_and_values) const {
  attention.key = half(keys_and_values, 0);
  attention.value = half(keys_and_values, 1);
  attention.output = pass.arena->take_like(attention.query);
  attention.log_sums = pass.arena->take(DType::fp32, attention.query.rows, heads_.count);
  attention.heads = static_cast<int>(heads_.count);
  attention.kv_heads = static_cast<int>(kv_heads_);
  attention.first_head = static_cast<int>(heads_.first);
  attention.scale = scale_;
  attention.mask = mask_;
  attention.dropout = pass.dropout(dropout_);
  attention.longest = pass.longest;
  const bool remembers = pass.memory != nullptr && site_ >= 0;
  remembers ? pass.memory->attend(pass, site_, attention) : pass.backend.attention(attention);
  saved.attention = attention;
  return output_.forward(pass, saved.output, attention.output, skip);
}

void Heads::backward_input(Pass& pass, Saved& saved, const Tensor& d_y, const Tensor& d_query,
                           const Tensor& d_keys_and_values) const {
  const Tensor d_output = output_.backward_input(pass, saved.output, d_y);
  pass.backend.attention_backward(saved.attention,
                                  {d_output, d_query, half(d_keys_and_values, 0), half(d_keys_and_values, 1)});
}

SelfAttention::SelfAttention(const Blueprint& plan, const std::string& name, AttentionMask mask, int site)
    : projection_(plan, {query_part(plan.model, name), shared_part(plan.model, name + "/key"),
                         shared_part(plan.model, name + "/value")}),
      heads_(plan, name, mask, site),
      rotary_(plan.model.positions == Positions::rotary) {}

Tensor SelfAttention::forward(Pass& pass, Saved& saved, const Tensor& x, const Skip& skip,
                              const PackedTokens& tokens) const {
  saved.positions = tokens.positions;
  const Tensor packed = projection_.forward(pass, saved.projection, x);  // [rows, queries + keys + values]
  rotate(pass, saved, packed, false);
  return heads_.forward(pass, saved.heads, skip,
                        {.query = query(packed),
                         .segments = tokens.segments,
                         .segment_starts = tokens.segment_starts,
                         .key_starts = tokens.segment_starts},
                        keys_and_values(packed));
}

Tensor SelfAttention::backward_input(Pass& pass, Saved& saved, const Tensor& d_y, const Tensor& d_skip) const {
  const Tensor& queries = saved.heads.attention.query;
  const Tensor d_packed = pass.arena->take(queries.dtype, queries.rows, queries.stride);
  heads_.backward_input(pass, saved.heads, d_y, query(d_packed), keys_and_values(d_packed));
  rotate(pass, saved, d_packed, true);
  return projection_.backward_input(pass, saved.projection, d_packed, d_skip);
}

void SelfAttention::backward_weights(Pass& pass, const Saved& saved) const {
  projection_.backward_weights(pass, saved.projection, [&] { heads_.backward_weights(pass, saved.heads); });
}

void SelfAttention::rotate(Pass& pass, const Saved& saved, const Tensor& packed, bool inverse) const {
  const Tensor queries_and_keys = packed.column_range({0, heads_.query_width() + heads_.key_width()});
  if (rotary_) launch(pass.backend, Rotate{queries_and_keys, pass.position_table, saved.positions, inverse});
}

CrossAttention::CrossAttention(const Blueprint& plan, const std::string& name, int site)
    : query_(plan, {query_part(plan.model, name)}),
      keys_and_values_(plan, {shared_part(plan.model, name + "/key"), shared_part(plan.model, name + "/value")}),
      heads_(plan, name, {}, site) {}

Tensor CrossAttention::forward(Pass& pass, Saved& saved, const Tensor& x, const Skip& skip,
                               const Tensor& encoded) const {
  const Tensor query = query_.forward(pass, saved.query, x);
  const Tensor keys_and_values = encoded ? keys_and_values_.forward(pass, saved.keys_and_values, encoded) : Tensor{};
  return heads_.forward(pass, saved.heads, skip,
                        {.query = query,
                         .segments = pass.batch.cross_segments,
                         .segment_starts = pass.batch.input.segment_starts,
                         .key_starts = pass.batch.source.segment_starts},
                        keys_and_values);
}

Tensor CrossAttention::backward_input(Pass& pass, Saved& saved, const Tensor& d_y, const Tensor& d_skip,
                                      const Tensor& d_encoded) const {
  const Attention& attention = saved.heads.attention;
  const Tensor d_query = pass.arena->take_like(attention.query);
  const Tensor d_keys_and_values = pass.arena->take(attention.key.dtype, attention.key.rows, attention.key.stride);
  heads_.backward_input(pass, saved.heads, d_y, d_query, d_keys_and_values);
  {
    const Arena::Scope scope(*pass.arena);
    const Tensor term = keys_and_values_.backward_input(pass, saved.keys_and_values, d_keys_and_values);
    launch(pass.backend, AddResidual{.branch = term, .residual = d_encoded, .output = d_encoded});
  }
  return query_.backward_input(pass, saved.query, d_query, d_skip);
}

void CrossAttention::backward_weights(Pass& pass, const Saved& saved) const {
  query_.backward_weights(pass, saved.query, [&] { heads_.backward_weights(pass, saved.heads); });
  keys_and_values_.backward_weights(pass, saved.keys_and_values);
}

}  // namespace megatrain
