#include "tests/support/bench.hpp"

namespace megatrain::test {
namespace {

TEST_CASE("A few rows times a layer's weights match the plain sum", "[device]") {
  Bench bench = Bench::on_each_device_and_precision();
  const int64_t m = GENERATE(1, 2, 3, 4, 5, 6, 7, 15, 32);
  const int64_t n = 20, k = m < 16 ? 48 : 256;
  const bool with_bias = m % 2 == 1;
  CAPTURE(m);
  const Matrix a = bench.random(m, k), b = bench.random(n, k), bias = bench.random(1, n);
  const Matrix expected = Matrix::of(m, n, [&](int64_t i, int64_t j) {
    return (with_bias ? bias(0, j) : 0) + sum(k, [&](int64_t l) { return a(i, l) * b(j, l); });
  });
  for (const DType output : {bench.precision(), DType::fp32}) {
    const Tensor c = bench.blank(m, n, output);
    bench.backend().gemm({.a = bench.put(a),
                          .b = bench.put(b),
                          .c = c,
                          .transpose_b = true,
                          .bias = with_bias ? bench.put(bias) : Tensor{}});
    bench.check(c, expected);
  }
}

}  // namespace
}  // namespace megatrain::test
