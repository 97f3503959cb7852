#include "core/kernels/layer_kernels.hpp"
#include "core/kernels/loss_kernels.hpp"
#include "core/kernels/row.hpp"

namespace megatrain {
namespace KERNEL_NAMESPACE {

/// Weights count in this unit, which keeps small ones clear of fp16's underflow.
constexpr float weight_unit = 1.0F / 32768;

/// exp(x - most) for x up to `most`, which may both be `lowest`.
KERNEL_FUNCTION float shrink(float x, float most) { return expf(fmaxf(x - most, -100.0F)); }

KERNEL_FUNCTION LogitSummary join(LogitSummary a, LogitSummary b) {
  const float most = fmaxf(a.most, b.most);
  return {most, a.total * shrink(a.most, most) + b.total * shrink(b.most, most), a.label_logit + b.label_logit};
}

template <class T>
void summarize_logits(Stream& stream, const SummarizeLogits& k) {
  for_each_row(
      "summarize_logits", stream, k.logits.rows,
      {k.logits.column_range({0, k.tile.classes.count}), k.bias, k.tile.weights}, KERNEL(Row row) {
        const int64_t classes = k.tile.classes.count;
        const float* logits = k.logits.row<float>(row.index);
        const T* bias = row_if_any<T>(k.bias, 0);
        T* weights = row_if_any<T>(k.tile.weights, row.index);
        const auto logit = [&](Lanes at) { return plus_if_any(load(logits, at), bias, at); };

        LogitSummary own{row.largest(classes, logit), 0, 0};
        own.total = weight_unit * row.sum(classes, [&](Lanes at) {
          const Pack weight = exp2((logit(at) - Pack(own.most)) * Pack(log2_e)) * Pack(1.0F / weight_unit);
          if (weights != nullptr) store(weights, at, weight);
          return weight;
        });
        if (!Row::leads()) return;
        const int64_t column = k.tile.labels.as<int32_t>()[row.index] - k.tile.classes.first;
        if (column >= 0 && column < classes) own.label_logit = logits[column] + (k.bias ? widen(bias[column]) : 0.0F);
        k.tile.shifts.as<float>()[row.index] = own.most;
        LogitSummary& summary = k.summaries.as<LogitSummary>()[row.index];
        summary = k.first ? own : join(summary, own);
      });
}

void finish_loss(Stream& stream, const FinishLoss& k) {
  for_each_row(
      "finish_loss", stream, k.summaries.rows, KERNEL(Row row) {
        if (!Row::leads()) return;
        const LogitSummary* parts = k.parts.as<LogitSummary>();
        LogitSummary all = parts[row.index];
        for (int64_t i = row.index + k.summaries.rows; i < k.parts.rows; i += k.summaries.rows)
          all = join(all, parts[i]);
        k.summaries.as<LogitSummary>()[row.index] = all;
        k.losses.as<float>()[row.index] =
            k.labels.as<int32_t>()[row.index] < 0 ? 0.0F : logf(all.total) + (all.most - all.label_logit);
      });
}

template <class T>
void logit_gradient(Stream& stream, const LogitGradient& k) {
  for_each_row(
      "logit_gradient", stream, k.tile.weights.rows, {k.tile.weights}, KERNEL(Row row) {
        T* weights = k.tile.weights.row<T>(row.index);
        const int32_t label = k.tile.labels.as<int32_t>()[row.index];
        const LogitSummary all = k.summaries.as<LogitSummary>()[row.index];
        const float scale = label < 0 ? 0.0F : k.scale;
        const float slope = scale * (1.0F + 2.0F * k.z_loss * (all.most + logf(all.total))) / all.total;
        const float even = scale * k.label_smoothing / static_cast<float>(k.vocab);
        const Pack factor(slope * shrink(k.tile.shifts.as<float>()[row.index], all.most) * weight_unit);
        // From the logit itself, as a rounded weight would swamp what is left of a probability near 1.
        const Pack at_label(slope * shrink(fminf(all.label_logit, all.most), all.most) - even -
                            scale * (1.0F - k.label_smoothing));
        const auto column = static_cast<int>(label - k.tile.classes.first);
        row.each(k.tile.weights.cols, [&](Lanes at) {
          const Lanes real = at.before(static_cast<int>(k.tile.classes.count));
          const auto lane = static_cast<uint32_t>(column - at.first);
          const Pack others = fma(load(weights, real), factor, Pack(-even));
          store(weights, at, within(real, where_set(lane < pack_size ? 1U << lane : 0U, at_label, others)));
        });
      });
}

template <class T>
void copy_logits(Stream& stream, const CopyLogits& k) {
  for_each_row(
      "copy_logits", stream, k.output.rows, KERNEL(Row row) {
        const float* logits = k.logits.row<float>(row.index);
        const T* bias = row_if_any<T>(k.bias, 0);
        float* output = k.output.row<float>(row.index);
        row.each(k.output.cols, [&](Lanes at) { store(output, at, plus_if_any(load(logits, at), bias, at)); });
      });
}

void add_to_total(Stream& stream, const AddToTotal& k) {
  constexpr int64_t block_size = 1024;  // few enough to sum in fp32
  for_each_row(
      "add_to_total", stream, 1, KERNEL(Row row) {
        double total = 0;
        for (int64_t block = 0; block * block_size < k.values.cols; ++block) {
          const Range range = Range{0, k.values.cols}.chunk(block, block_size);
          total += row.sum(range.count, [&](Lanes at) { return load(k.values.as<float>() + range.first, at); });
        }
        if (Row::leads()) *k.total.as<double>() += total;
      });
}

}  // namespace KERNEL_NAMESPACE

DEFINE_KERNEL(SummarizeLogits, summarize_logits, precision);
DEFINE_FP32_KERNEL(FinishLoss, finish_loss);
DEFINE_KERNEL(LogitGradient, logit_gradient, tile.weights.dtype);
DEFINE_KERNEL(CopyLogits, copy_logits, bias.dtype);
DEFINE_FP32_KERNEL(AddToTotal, add_to_total);

}  // namespace megatrain
