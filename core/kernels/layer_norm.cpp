#include "core/kernels/column_sums.hpp"
#include "core/kernels/layer_kernels.hpp"

namespace megatrain {
namespace KERNEL_NAMESPACE {

template <class T>
KERNEL_FUNCTION Pack normalized(const T* input, const float* statistics, Lanes at) {
  return (load(input, at) - Pack(statistics[0])) * Pack(statistics[1]);
}

template <class T>
void layer_norm(Stream& stream, const LayerNorm& k) {
  const int64_t width = k.input.cols;
  const auto count = static_cast<float>(width);
  for_each_row(
      "layer_norm", stream, k.input.rows, {k.input, k.gain, k.bias, k.output}, KERNEL(Row row) {
        const T* input = k.input.row<T>(row.index);
        T* output = k.output.row<T>(row.index);
        const T* bias = row_if_any<T>(k.bias, 0);
        const float mean = k.bias ? row.sum(width, [&](Lanes at) { return load(input, at); }) / count : 0.0F;
        const float squares = row.sum(width, [&](Lanes at) {
          const Pack centered = load(input, at) - Pack(mean);
          return centered * centered;
        });
        const float statistics[2] = {mean, 1.0F / sqrtf(squares / count + k.epsilon)};
        row.each(width, [&](Lanes at) {
          store(output, at, plus_if_any(normalized(input, statistics, at) * load(k.gain.as<T>(), at), bias, at));
        });
        if (Row::leads()) {
          k.statistics.row<float>(row.index)[0] = statistics[0];
          k.statistics.row<float>(row.index)[1] = statistics[1];
        }
      });
}

template <class T>
void layer_norm_backward(Stream& stream, const LayerNormBackward& k) {
  const int64_t width = k.input.cols;
  const auto count = static_cast<float>(width);
  for_each_row(
      "layer_norm_backward", stream, k.input.rows, {k.input, k.gain, k.d_output, k.d_skip, k.d_input}, KERNEL(Row row) {
        const T* input = k.input.row<T>(row.index);
        const T* d_output = k.d_output.row<T>(row.index);
        const T* d_skip = row_if_any<T>(k.d_skip, row.index);
        T* d_input = k.d_input.row<T>(row.index);
        const float statistics[2] = {k.statistics.row<float>(row.index)[0], k.statistics.row<float>(row.index)[1]};
        const auto d_normalized = [&](Lanes at) { return load(d_output, at) * load(k.gain.as<T>(), at); };

        const Pack mean(k.centered ? row.sum(width, d_normalized) / count : 0.0F);
        const Pack projection(
            row.sum(width, [&](Lanes at) { return d_normalized(at) * normalized(input, statistics, at); }) / count);
        row.each(width, [&](Lanes at) {
          const Pack gradient = d_normalized(at) - fma(normalized(input, statistics, at), projection, mean);
          store(d_input, at, plus_if_any(gradient * Pack(statistics[1]), d_skip, at));
        });
      });
}

template <class T, size_t n>
void add_gradients(Stream& stream, const LayerNormGradients& k, const std::array<Tensor, n>& gradients) {
  add_column_sums(
      "layer_norm_gradients", stream, k.input.rows, gradients, {k.input, k.d_output}, KERNEL(int64_t r, Lanes at) {
        std::array<Pack, n> terms;
        terms.back() = load(k.d_output.row<T>(r), at);
        terms.front() = terms.back() * normalized(k.input.row<T>(r), k.statistics.row<float>(r), at);
        return terms;
      });
}

template <class T>
void layer_norm_gradients(Stream& stream, const LayerNormGradients& k) {
  if (k.d_bias) return add_gradients<T>(stream, k, std::array{k.d_gain, k.d_bias});
  add_gradients<T>(stream, k, std::array{k.d_gain});
}

}  // namespace KERNEL_NAMESPACE

DEFINE_KERNEL(LayerNorm, layer_norm, input.dtype);
DEFINE_KERNEL(LayerNormBackward, layer_norm_backward, input.dtype);
DEFINE_KERNEL(LayerNormGradients, layer_norm_gradients, input.dtype);

}  // namespace megatrain
