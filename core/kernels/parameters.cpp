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

void veto_step(Stream& stream, const VetoStep& k) {
  for_each_row(
      "veto_step", stream, 1, KERNEL(Row) {
        if (Row::leads()) *k.squared_norm += *k.loss * 0.0;
      });
}

}  // namespace KERNEL_NAMESPACE

DEFINE_FP32_KERNEL(Initialize, initialize);
DEFINE_FP32_KERNEL(VetoStep, veto_step);

}  // namespace megatrain
