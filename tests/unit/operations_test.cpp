#include "tests/support/bench.hpp"

namespace megatrain::test {
namespace {

TEST_CASE("GEMM matches the plain sum in every transpose, with bias, accumulation or a batch", "[device]") {
  enum class Form : uint8_t { plain, bias, accumulate, batch };
  Bench bench = Bench::on_each_device_and_precision();
  const Form form = GENERATE(Form::plain, Form::bias, Form::accumulate, Form::batch);
  const bool transpose_a = GENERATE(false, true);
  const bool transpose_b = GENERATE(false, true);
  const int64_t m = GENERATE(13, 400);  // a tall one takes another path on a CPU
  const int64_t n = m == 13 ? 37 : 24, k = m == 13 ? 19 : 8, batch = form == Form::batch ? 3 : 1;
  const bool accumulate = form == Form::accumulate;
  CAPTURE(form, transpose_a, transpose_b, m);

  const Range a_rows{0, transpose_a ? k : m}, b_rows{0, transpose_b ? n : k};
  const Matrix a = bench.random(batch * a_rows.count, transpose_a ? m : k);
  const Matrix b = bench.random(batch * b_rows.count, transpose_b ? k : n);
  const Matrix bias = bench.random(1, n), earlier = bench.random(batch * m, n);
  const Matrix expected = Matrix::of(batch * m, n, [&](int64_t row, int64_t j) {
    const int64_t index = row / m, i = row % m;
    return (form == Form::bias ? bias(0, j) : 0) + (accumulate ? earlier(row, j) : 0) + sum(k, [&](int64_t l) {
             return (transpose_a ? a(index * k + l, i) : a(index * m + i, l)) *
                    (transpose_b ? b(index * n + j, l) : b(index * k + l, j));
           });
  });

  for (const DType output : {bench.precision(), DType::fp32}) {
    if (accumulate && output != DType::fp32) continue;
    const Tensor c = accumulate ? bench.put(earlier, output) : bench.blank(batch * m, n, output);
    bench.backend().gemm({.a = bench.put(a).row_range(a_rows),
                          .b = bench.put(b).row_range(b_rows),
                          .c = c.row_range({0, m}),
                          .transpose_a = transpose_a,
                          .transpose_b = transpose_b,
                          .accumulate = accumulate,
                          .bias = form == Form::bias ? bench.put(bias) : Tensor{},
                          .batch = batch,
                          .a_step = m * k,
                          .b_step = k * n,
                          .c_step = m * n});
    bench.check(c, expected);
  }
}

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

TEST_CASE("A product takes its bias and an addend, which stays as it was", "[device]") {
  Bench bench = Bench::on_each_device_and_precision();
  const int64_t m = 40, n = GENERATE(37, 64), k = 24;
  const Matrix a = bench.random(m, k), b = bench.random(n, k), bias = bench.random(1, n), skip = bench.random(m, n);
  const Tensor c = bench.blank(m, n), addend = bench.put(skip);
  bench.backend().gemm_plus(
      {.a = bench.put(a), .b = bench.put(b), .c = c, .transpose_b = true, .bias = bench.put(bias)}, addend);
  const Matrix product =
      Matrix::of(m, n, [&](int64_t i, int64_t j) { return sum(k, [&](int64_t l) { return a(i, l) * b(j, l); }); });
  const Matrix expected =
      Matrix::of(m, n, [&](int64_t i, int64_t j) { return product(i, j) + bias(0, j) + skip(i, j); });
  const double rounding = roundoff(bench.precision());  // of the product, and then of the sum
  check_close(bench.get(c), expected, 1e-5 + rounding * product.largest(), rounding);
  check_equal(bench.get(addend), skip);
}

TEST_CASE("A weight's gradient that is summed in blocks matches the plain sum at every edge", "[device]") {
  Bench bench = Bench::on_each_device_and_precision();
  const bool narrow = GENERATE(false, true);  // as fp32 must be
  const int64_t outputs = narrow ? 512 : 257, inputs = narrow ? 5 : 579, rows = narrow ? 515 : 35;
  const Matrix d_y = bench.random(rows, outputs), x = bench.random(rows, inputs);
  const Matrix earlier = bench.random(outputs, inputs);
  const Tensor c = bench.put(earlier, DType::fp32);
  bench.backend().gemm({.a = bench.put(d_y), .b = bench.put(x), .c = c, .transpose_a = true, .accumulate = true});
  bench.check(c, Matrix::of(outputs, inputs, [&](int64_t i, int64_t j) {
                return earlier(i, j) + sum(rows, [&](int64_t row) { return d_y(row, i) * x(row, j); });
              }));
}

}  // namespace
}  // namespace megatrain::test
