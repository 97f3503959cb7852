#include "core/model/stage.hpp"

namespace megatrain {
namespace {

bool contains(Range range, int64_t index) { return index >= range.first && index < range.end(); }

}  // namespace

Boundary take_boundary(Arena& arena, const ModelConfig& model, DType precision, const MicroBatch& batch, int64_t cut) {
  const auto take = [&](const SharedRows& rows) { return arena.take(precision, rows.own.count(), model.hidden); };
  if (cut == 0 || cut > model.all_layers()) return {};
  if (cut < model.encoder_layers) return {take(batch.source.rows)};
  if (cut == model.all_layers()) return {take(batch.targets)};
  return {cut > model.encoder_layers ? take(batch.input.rows) : Tensor{},
          model.encoder_layers > 0 ? take(batch.source.rows) : Tensor{}};
}

std::vector<Parameter> describe_parameters(const ModelConfig& model) {
  ParameterTable table(0, 1);
  const Stage whole({model, table, {}}, all_parts(model));
  std::vector<Parameter> parameters;
  for (const Slice& slice : table.slices()) parameters.push_back(slice.parameter);
  return parameters;
}

Stage::Section::Section(const Blueprint& plan, Side side, Range stack_parts, Range stage_parts)
    : parts(stack_parts.overlap(stage_parts)),
      ends(contains(parts, stack_parts.end() - 1)),
      embedding(contains(parts, stack_parts.first) ? std::optional<Embedding>(std::in_place, plan, side)
                                                   : std::nullopt),
      stack(plan, side, {parts.first - stack_parts.first, parts.count}) {}

Tensor Stage::Section::forward(Pass& pass, SavedSide& saved, const Boundary& input) const {
  const Tensor x = embedding ? embedding->forward(pass, saved.embedding) : input.stream;
  const int64_t count = pass.outputs.hidden ? parts.overlap({0, pass.outputs.hidden_layers}).count : parts.count;
  return stack.forward(pass, saved.stack, x, input.encoded, count);
}

Tensor Stage::Section::backward(Pass& pass, SavedSide& saved, const Boundary& d_output, bool with_weights) const {
  const Tensor d_x = with_weights ? stack.backward(pass, saved.stack, d_output.stream, d_output.encoded)
                                  : stack.backward_input(pass, saved.stack, d_output.stream, d_output.encoded);
  if (!embedding) return d_x;
  embedding->backward_input(pass, saved.embedding, d_x);
  if (with_weights) embedding->backward_weights(pass, saved.embedding);
  return {};
}

void Stage::Section::backward_weights(Pass& pass, const SavedSide& saved) const {
  stack.backward_weights(pass, saved.stack);
  if (embedding) embedding->backward_weights(pass, saved.embedding);
}

Stage::Stage(const Blueprint& plan, Range parts)
    : source_(plan, Side::source, {0, plan.model.encoder_layers}, parts),
      input_(plan, Side::input, {plan.model.encoder_layers, plan.model.layers}, parts) {
  if (contains(parts, plan.model.all_layers())) head_.emplace(plan);
}

std::vector<int> Stage::buckets() const {
  std::vector<int> all;
  for (const Section* section : {&source_, &input_}) {
    if (section->embedding) std::ranges::copy(section->embedding->buckets(), std::back_inserter(all));
    for (int64_t i = 0; i < section->stack.size(); ++i) all.push_back(section->stack.bucket(i));
  }
  if (head_) std::ranges::copy(head_->buckets(), std::back_inserter(all));
  return all;
}

Boundary Stage::forward(Pass& pass, Saved& saved, const Boundary& input) const {
  const auto ends_before = [&](int64_t part, const Tensor& x) {
    const bool ends = pass.outputs.hidden && pass.outputs.hidden_layers < part;
    if (ends) pass.copy_into(pass.outputs.hidden, x);
    return ends;
  };
  Boundary x = input;
  const bool remembers_sources = pass.memory != nullptr && pass.batch.source.segments.empty();
  if (!source_.empty() && !remembers_sources) {
    const Tensor y = source_.forward(pass, saved.source, x);
    if (ends_before(source_.parts.end() + 1, y)) return {};
    x = source_.ends ? Boundary{.encoded = y} : Boundary{y};
  }
  if (!input_.empty()) {
    x = {input_.forward(pass, saved.input, x), input_.ends ? Tensor{} : x.encoded};
    if (ends_before(input_.parts.end(), x.stream)) return {};
  }
  if (!head_) return x;
  head_->forward(pass, saved.head, x.stream);
  return {};
}

Boundary Stage::backward(Pass& pass, Saved& saved, const Boundary& d_output, bool with_weights) const {
  Boundary d_x = d_output;
  if (head_) {
    d_x = {head_->backward_input(pass, saved.head)};
    if (with_weights) head_->backward_weights(pass, saved.head);
  }
  if (input_.ends && saved.input.stack.encoded) {
    d_x.encoded = pass.arena->take_like(saved.input.stack.encoded);
    pass.backend.zero(d_x.encoded);
  }
  if (!input_.empty()) d_x.stream = input_.backward(pass, saved.input, d_x, with_weights);
  if (source_.empty()) return d_x;
  return {source_.backward(pass, saved.source, {source_.ends ? d_x.encoded : d_x.stream}, with_weights)};
}

void Stage::backward_weights(Pass& pass, const Saved& saved) const {
  if (head_) head_->backward_weights(pass, saved.head);
  input_.backward_weights(pass, saved.input);
  source_.backward_weights(pass, saved.source);
}

}  // namespace megatrain
