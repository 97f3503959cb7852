#include "core/model/cost.hpp"

namespace megatrain {
namespace {

constexpr double usual_mask_rate = 0.15;

double linear(double rows, int64_t inputs, int64_t outputs) { return 2 * rows * static_cast<double>(inputs * outputs); }

/// `pairs` counts each query with each key that it sees.
double attention(const ModelConfig& model, double queries, double keys, double pairs) {
  const int64_t width = model.heads * model.head_size;
  return 2 * linear(queries, model.hidden, width) + 2 * linear(keys, model.hidden, model.kv_heads * model.head_size) +
         2 * linear(pairs, width, 1);
}

double feed_forward(const ModelConfig& model, double rows) {
  return (model.activation == Activation::swiglu ? 3 : 2) * linear(rows, model.hidden, model.ffn);
}

double keys_a_query(const ModelConfig& model, int64_t layer, double length) {
  if (model.objective == Objective::masked) return length;
  const double window = std::min(length, static_cast<double>(model.window));
  switch (model.span_of(layer)) {
    case AttentionSpan::local: return window - window * window / (2 * std::max(length, 1.0));
    case AttentionSpan::chunked: return window / 2;
    case AttentionSpan::global: break;
  }
  return length / 2;
}

}  // namespace

double forward_flops(const ModelConfig& model, int64_t part, SampleLengths lengths) {
  const double rows = lengths.input;
  const double source = lengths.source;
  if (part < model.encoder_layers)
    return attention(model, source, source, source * source) + feed_forward(model, source);
  if (part == model.all_layers()) {
    return model.objective == Objective::masked
               ? linear(usual_mask_rate * rows, model.hidden, model.hidden + model.vocab)
               : linear(rows, model.hidden, model.vocab);
  }
  return attention(model, rows, rows, rows * keys_a_query(model, part - model.encoder_layers, rows)) +
         (model.objective == Objective::seq2seq ? attention(model, rows, source, rows * source) : 0) +
         feed_forward(model, rows);
}

double forward_flops(const ModelConfig& model, SampleLengths lengths) {
  double sum = 0;
  for (int64_t part = 0; part <= model.all_layers(); ++part) sum += forward_flops(model, part, lengths);
  return sum;
}

}  // namespace megatrain
