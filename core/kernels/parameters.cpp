#include "core/kernels/parameter_kernels.hpp"
#include "core/kernels/row.hpp"

namespace megatrain {
namespace KERNEL_NAMESPACE {

/// sin(pi x / 2) on [-1, 1] by its series. A library's sine picks its method by the whole pack, which would let the
/// layout change an element's last bit.
KERNEL_FUNCTION Pack quarter_sine(Pack x) {
  const Pack angle = x * Pack(1.57079632679F);
  Pack series(1.0F);
  for (int n = 12; n > 0; n -= 2)
    series = fma(angle * angle * Pack(-1.0F / static_cast<float>(n * (n + 1))), series, Pack(1.0F));
  return angle * series;
}

void initialize(Stream& stream, const Initialize& k) {
  for_each_row(
      "initialize", stream, k.output.rows, KERNEL(Row row) {
        using Kind = Distribution::Kind;
        const int64_t logical_row = k.first_row + row.index;
        const Pack scale(logical_row == k.distribution.zero_row ? 0.0F : k.distribution.scale);
        row.each(k.output.cols, [&](Lanes at) {
          const auto uniform = [&](int word) {
            const auto column = static_cast<uint32_t>(k.first_column + at.first);
            return generate([&](int i) { return to_unit(draw(k.key, logical_row, 0, column + i).v[word]); });
          };
          Pack value(1.0F);
          if (k.distribution.kind != Kind::constant) value = fma(uniform(0), Pack(2.0F), Pack(-1.0F));
          if (k.distribution.kind == Kind::normal)
            value = quarter_sine(value) * sqrt(log(uniform(1)) * Pack(-2.0F));  // Box-Muller
          store(k.output.row<float>(row.index), at, value * scale);
        });
      });
}

void square_gradients(Stream& stream, const SquareGradients& k) {
  for_each_row(
      "square_gradients", stream, k.chunks.rows, KERNEL(Row row) {
        const ParameterChunk chunk = k.chunks.as<ParameterChunk>()[row.index];
        const float squares = row.sum(chunk.in_norm ? chunk.count : 0, [&](Lanes at) {
          const Pack gradient = load(chunk.gradient, at);
          return gradient * gradient;
        });
        if (Row::leads()) k.squares.as<float>()[row.index] = squares;
      });
}

template <class T>
void adamw_update(Stream& stream, const AdamWUpdate& k) {
  for_each_row(
      "adamw_update", stream, k.chunks.rows, KERNEL(Row row) {
        const float norm = static_cast<float>(::sqrt(*k.squared_norm.as<double>())) * k.unscale;
        if (!std::isfinite(norm)) return;
        const Pack scale(k.unscale * (k.clip_norm > 0 ? fminf(1.0F, k.clip_norm / (norm + 1e-6F)) : 1.0F));
        const ParameterChunk chunk = k.chunks.as<ParameterChunk>()[row.index];
        const Pack decay(chunk.decays ? k.decay_factor : 1.0F);
        row.each(chunk.count, [&](Lanes at) {
          const Pack gradient = load(chunk.gradient, at) * scale;
          const Pack first = fma(load(chunk.first_moment, at), Pack(k.beta1), gradient * Pack(k.gain1));
          const Pack second = fma(load(chunk.second_moment, at), Pack(k.beta2), gradient * gradient * Pack(k.gain2));
          const Pack direction = first / fma(sqrt(second), Pack(k.second_correction), Pack(k.epsilon));
          const Pack master = fma(direction, Pack(-k.step_size), load(chunk.master, at) * decay);
          store(chunk.first_moment, at, first);
          store(chunk.second_moment, at, second);
          store(chunk.master, at, master);
          if (sizeof(T) < sizeof(float)) store(static_cast<T*>(chunk.weight), at, master);
        });
      });
}

}  // namespace KERNEL_NAMESPACE

DEFINE_FP32_KERNEL(Initialize, initialize);
DEFINE_FP32_KERNEL(SquareGradients, square_gradients);
DEFINE_KERNEL(AdamWUpdate, adamw_update, precision);

}  // namespace megatrain
