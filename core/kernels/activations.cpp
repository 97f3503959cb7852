#include "core/kernels/activation_kernels.hpp"
#include "core/kernels/row.hpp"

namespace megatrain {
namespace KERNEL_NAMESPACE {

/// Every activation here is x times a gate.
struct Gate {
  Pack value, slope;

  KERNEL_FUNCTION Pack derivative_at(Pack x) const { return fma(x, slope, value); }
};

KERNEL_FUNCTION Gate sigmoid(Pack x) {
  const Pack value = inverse_of(Pack(1.0F) + exp2(max(x, Pack(-80.0F)) * Pack(-log2_e)));
  return {value, value - value * value};
}

/// The standard normal's distribution function, by Abramowitz and Stegun's 26.2.17, whose error is below 7.5e-8.
KERNEL_FUNCTION Gate normal_distribution(Pack x) {
  const Pack density = exp2(x * x * Pack(-0.5F * log2_e)) * Pack(0.398942280401F);
  const Pack t = inverse_of(fma(abs(x), Pack(0.2316419F), Pack(1.0F)));
  Pack series = fma(Pack(1.330274429F), t, Pack(-1.821255978F));
  series = fma(series, t, Pack(1.781477937F));
  series = fma(series, t, Pack(-0.356563782F));
  series = fma(series, t, Pack(0.319381530F));
  const Pack tail = density * series * t;
  return {where_negative(x, tail, Pack(1.0F) - tail), density};
}

template <Activation kind>
KERNEL_FUNCTION Gate gate_at(Pack x) {
  if constexpr (kind == Activation::gelu) {
    return normal_distribution(x);
  } else if constexpr (kind == Activation::gelu_tanh) {  // (1 + tanh u) / 2 is the sigmoid of 2u
    constexpr float linear = 1.59576912160573F;
    constexpr float cubic = linear * 0.044715F;
    const Gate gate = sigmoid(x * fma(x * x, Pack(cubic), Pack(linear)));
    return {gate.value, gate.slope * fma(x * x, Pack(3 * cubic), Pack(linear))};
  } else if constexpr (kind == Activation::relu) {
    return {where_negative(Pack(0.0F) - x, Pack(1.0F), Pack(0.0F)), Pack(0.0F)};
  } else {
    return sigmoid(x);
  }
}

template <class T, Activation kind>
void apply(Stream& stream, const Activate& k) {
  for_each_row(
      "activate", stream, k.input.rows, {k.input, k.output}, KERNEL(Row row) {
        const T* input = k.input.row<T>(row.index);
        T* output = k.output.row<T>(row.index);
        row.each(k.output.cols, [&](Lanes at) {
          const Pack x = load(input, at);
          const Pack y = x * gate_at<kind>(x).value;
          store(output, at, kind == Activation::swiglu ? y * load(input + k.output.cols, at) : y);
        });
      });
}

template <class T, Activation kind>
void apply(Stream& stream, const ActivateBackward& k) {
  for_each_row(
      "activate_backward", stream, k.input.rows, {k.input, k.d_output, k.d_input}, KERNEL(Row row) {
        const int64_t width = k.d_output.cols;
        const T* input = k.input.row<T>(row.index);
        const T* d_output = k.d_output.row<T>(row.index);
        T* d_input = k.d_input.row<T>(row.index);
        row.each(width, [&](Lanes at) {
          const Pack x = load(input, at), d_y = load(d_output, at);
          const Pack factor = kind == Activation::swiglu ? load(input + width, at) : Pack(1.0F);
          const Gate gate = gate_at<kind>(x);
          if (kind == Activation::swiglu) store(d_input + width, at, d_y * x * gate.value);
          store(d_input, at, d_y * factor * gate.derivative_at(x));
        });
      });
}

template <class T, class Kernel>
void apply_its_kind(Stream& stream, const Kernel& k) {
  switch (k.kind) {
    case Activation::gelu: return apply<T, Activation::gelu>(stream, k);
    case Activation::gelu_tanh: return apply<T, Activation::gelu_tanh>(stream, k);
    case Activation::relu: return apply<T, Activation::relu>(stream, k);
    case Activation::swiglu: return apply<T, Activation::swiglu>(stream, k);
  }
}

template <class T>
void drop_columns(Stream& stream, const DropColumns& k) {
  for_each_row(
      "drop_columns", stream, k.values.rows, KERNEL(Row row) {
        T* values = k.values.row<T>(row.index);
        const int64_t sample = k.coordinates.samples.as<int64_t>()[row.index];
        const int32_t position = k.coordinates.positions.as<int32_t>()[row.index];
        const Pack rate(k.dropout.rate);
        const Pack scale(1.0F / (1.0F - k.dropout.rate));
        row.each(k.values.cols, [&](Lanes at) {
          const auto first = static_cast<uint32_t>(k.first_column + at.first);
          const Pack uniform =
              generate([&](int i) { return to_unit(draw(k.dropout.key, sample, position, first + i).v[0]); });
          store(values, at, load(values, at) * where_negative(uniform - rate, Pack(0.0F), scale));
        });
      });
}

}  // namespace KERNEL_NAMESPACE

DEFINE_KERNEL(Activate, apply_its_kind, input.dtype);
DEFINE_KERNEL(ActivateBackward, apply_its_kind, input.dtype);
DEFINE_KERNEL(DropColumns, drop_columns, values.dtype);

}  // namespace megatrain
