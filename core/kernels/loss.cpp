#include "core/kernels/layer_kernels.hpp"
#include "core/kernels/row.hpp"

namespace megatrain {
namespace KERNEL_NAMESPACE {

template <class T>
void cross_entropy(Stream& stream, const CrossEntropy& k) {
  for_each_row(
      "cross_entropy", stream, k.logits.rows, KERNEL(Row row) {
        const float* logits = k.logits.row<float>(row.index);
        const T* bias = k.bias.as<T>();
        const int32_t label = k.labels.as<int32_t>()[row.index];
        const auto logit = [&](Lanes at) { return load(logits, at) + load(bias, at); };

        const float most = row.largest(k.classes, logit);
        const auto weight = [&](Lanes at) { return exp2((logit(at) - Pack(most)) * Pack(log2_e)); };
        const float total = row.sum(k.classes, weight);
        if (Row::leads()) {
          k.losses.as<float>()[row.index] =
              label < 0 ? 0.0F : logf(total) + (most - (logits[label] + widen(bias[label])));
        }
        if (!k.d_logits) return;

        T* d_logits = k.d_logits.row<T>(row.index);
        const Pack scale(label < 0 ? 0.0F : k.gradient_scale);
        row.each(k.d_logits.cols, [&](Lanes at) {
          const Lanes real = at.before(static_cast<int>(k.classes));
          const auto lane = static_cast<uint32_t>(label - at.first);
          const Pack one_hot = where_set(lane < pack_size ? 1U << lane : 0U, Pack(1.0F), Pack(0.0F));
          store(d_logits, at, within(real, (weight(real) * Pack(1.0F / total) - one_hot) * scale));
        });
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

DEFINE_KERNEL(CrossEntropy, cross_entropy, bias.dtype);
DEFINE_FP32_KERNEL(AddToTotal, add_to_total);

}  // namespace megatrain
