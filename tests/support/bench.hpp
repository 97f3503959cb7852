#pragma once

#include <deque>
#include <random>

#include "core/backend/memory.hpp"
#include "core/kernels/launch.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/devices.hpp"
#include "tests/support/matrix.hpp"

namespace megatrain::test {

/// The most that rounding to `dtype` changes a normal number, relative to it.
double roundoff(DType dtype);

/// A back end and a precision, with tensors that last as long as it does. Failures during its life name both.
/// Every bench draws the same random numbers.
class Bench : Immovable {
 public:
  Bench(const TestDevice& device, DType precision);

  /// The running test is repeated for each. These and GENERATE come before its other statements.
  static Bench on_each_device(DType precision = DType::fp32);
  static Bench on_each_device_and_precision();

  Backend& backend() const { return *backend_; }
  DType precision() const { return precision_; }
  template <class Kernel>
  void run(const Kernel& kernel) const {
    launch(*backend_, kernel);
  }

  /// Uniform within `bound` of zero, and exact in the bench's precision.
  Matrix random(int64_t rows, int64_t cols, double bound = 1);
  /// A vector of whole numbers in `range`.
  Matrix random_indices(int64_t count, Range range);

  Tensor put(const Matrix& matrix, DType dtype);
  Tensor put(const Matrix& matrix) { return put(matrix, precision_); }
  /// Full of NaN, so that what is left unwritten shows.
  Tensor blank(int64_t rows, int64_t cols, DType dtype) { return put(Matrix::filled(rows, cols, NAN), dtype); }
  Tensor blank(int64_t rows, int64_t cols) { return blank(rows, cols, precision_); }

  void set(const Tensor& contiguous, const Matrix& matrix) const;
  Matrix get(const Tensor& tensor) const;

  /// Checks a result of fp32 arithmetic that was rounded once to its type.
  void check(const Tensor& result, const Matrix& expected) const;

 private:
  std::unique_ptr<Backend> backend_;
  DType precision_;
  std::deque<Buffer> buffers_;
  std::mt19937_64 generator_{1};  // NOLINT(cert-msc32-c,cert-msc51-cpp)
  Catch::ScopedMessage label_;
};

/// Checks that each element is within `absolute` + `relative` x its size of the expected one, and names the first
/// that is not.
void check_close(const Matrix& actual, const Matrix& expected, double absolute, double relative = 0);
inline void check_equal(const Matrix& actual, const Matrix& expected) { check_close(actual, expected, 0); }

/// Checks that the share of `trials` independent events is within five standard deviations of their probability.
void check_frequency(double events, int64_t trials, double probability);

}  // namespace megatrain::test
