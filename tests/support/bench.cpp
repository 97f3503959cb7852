#include "tests/support/bench.hpp"

#include "core/half.hpp"

namespace megatrain::test {
namespace {

template <class T>
T encode(double value) {
  T stored{};
  if constexpr (std::is_arithmetic_v<T>) {
    stored = static_cast<T>(value);
  } else {
    narrow(static_cast<float>(value), stored);
  }
  return stored;
}

template <class T>
double decode(T stored) {
  if constexpr (std::is_arithmetic_v<T>) {
    return static_cast<double>(stored);
  } else {
    return widen(stored);
  }
}

template <class Body>
void with_any_type(DType dtype, const Body& body) {
  switch (dtype) {
    case DType::fp64: body(double{}); break;
    case DType::int32: body(int32_t{}); break;
    case DType::int64: body(int64_t{}); break;
    case DType::byte: body(uint8_t{}); break;
    default: with_type(dtype, body);
  }
}

const char* name_of(DType precision) {
  return precision == DType::bf16 ? "bf16" : precision == DType::fp16 ? "fp16" : "fp32";
}

}  // namespace

double roundoff(DType dtype) { return dtype == DType::bf16 ? 0x1p-8 : dtype == DType::fp16 ? 0x1p-11 : 0x1p-24; }

Bench::Bench(const TestDevice& device, DType precision)
    : backend_(device.make()),
      precision_(precision),
      label_(Catch::MessageBuilder("Bench", CATCH_INTERNAL_LINEINFO, Catch::ResultWas::Info)
             << "on " << device << " in " << name_of(precision)) {}

Bench Bench::on_each_device(DType precision) { return {GENERATE(from_range(devices())), precision}; }

Bench Bench::on_each_device_and_precision() { return on_each_device(GENERATE(DType::fp32, DType::bf16, DType::fp16)); }

Matrix Bench::random(int64_t rows, int64_t cols, double bound) {
  Matrix matrix{rows, cols};
  with_type(precision_, [&]<class T>(T) {
    for (double& value : matrix.values) {
      value = decode(encode<T>((static_cast<double>(generator_() >> 11) * 0x1p-52 - 1) * bound));
    }
  });
  return matrix;
}

Matrix Bench::random_indices(int64_t count, Range range) {
  return Matrix::of(1, count,
                    [&](int64_t, int64_t) { return range.first + static_cast<int64_t>(generator_() % range.count); });
}

Tensor Bench::put(const Matrix& matrix, DType dtype) {
  const Tensor tensor = *buffers_.emplace_back(*backend_, dtype, matrix.rows, matrix.cols);
  set(tensor, matrix);
  return tensor;
}

void Bench::set(const Tensor& contiguous, const Matrix& matrix) const {
  with_any_type(contiguous.dtype, [&]<class T>(T) {
    std::vector<T> stored(contiguous.size());
    std::ranges::transform(matrix.values, stored.begin(), encode<T>);
    backend_->copy(stored.data(), contiguous.data, contiguous.bytes());
    backend_->synchronize();
  });
}

Matrix Bench::get(const Tensor& tensor) const {
  Matrix matrix;
  with_any_type(tensor.dtype, [&]<class T>(T) {
    std::vector<T> stored((tensor.rows - 1) * tensor.stride + tensor.cols);
    backend_->copy(tensor.data, stored.data(), std::ssize(stored) * size_of(tensor.dtype));
    backend_->synchronize();
    matrix = Matrix::of(tensor.rows, tensor.cols,
                        [&](int64_t row, int64_t col) { return decode(stored[row * tensor.stride + col]); });
  });
  return matrix;
}

void Bench::check(const Tensor& result, const Matrix& expected) const {
  check_close(get(result), expected, 1e-5 * expected.largest(), roundoff(result.dtype));
}

void check_close(const Matrix& actual, const Matrix& expected, double absolute, double relative) {
  REQUIRE(actual.rows == expected.rows);
  REQUIRE(actual.cols == expected.cols);
  for (int64_t i = 0; i < std::ssize(expected.values); ++i) {
    const double allowed = absolute + relative * std::abs(expected.values[i]);
    if (std::abs(actual.values[i] - expected.values[i]) <= allowed) continue;
    FAIL_CHECK(fmt::format("element ({}, {}) of {} x {} is {}, and should be within {} of {}", i / actual.cols,
                           i % actual.cols, actual.rows, actual.cols, actual.values[i], allowed, expected.values[i]));
    return;
  }
}

void check_frequency(double events, int64_t trials, double probability) {
  const double mean = static_cast<double>(trials) * probability;
  CAPTURE(events, mean);
  CHECK(std::abs(events - mean) <= 5 * std::sqrt(mean * (1 - probability)));
}

}  // namespace megatrain::test
