#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

#include "core/range.hpp"

namespace megatrain {

enum class DType : uint8_t { fp32, bf16, fp16, fp64, int32, int64, byte };

constexpr int64_t size_of(DType dtype) {
  switch (dtype) {
    case DType::byte: return 1;
    case DType::bf16:
    case DType::fp16: return 2;
    case DType::fp32:
    case DType::int32: return 4;
    case DType::fp64:
    case DType::int64: return 8;
  }
  return 0;
}

/// A row-major matrix in someone else's memory, which host code may read only if it is host memory.
/// A vector is one row. The default tensor stands for an absent one.
struct Tensor {
  void* data = nullptr;
  DType dtype = DType::fp32;
  int64_t rows = 0;
  int64_t cols = 0;
  int64_t stride = cols;  ///< elements from one row to the next

  constexpr explicit operator bool() const { return cols != 0; }
  constexpr int64_t size() const { return rows * cols; }
  constexpr int64_t bytes() const { return size() * size_of(dtype); }

  template <class T>
  constexpr T* as() const {
    return static_cast<T*>(data);
  }
  template <class T>
  constexpr T* row(int64_t index) const {
    return as<T>() + index * stride;
  }

  Tensor row_range(Range range) const { return {address(range.first * stride), dtype, range.count, cols, stride}; }
  Tensor column_range(Range range) const { return {address(range.first), dtype, rows, range.count, stride}; }

  // These two need rows without gaps.
  Tensor elements(Range range) const { return {address(range.first), dtype, 1, range.count}; }
  Tensor reshaped(int64_t new_rows, int64_t new_cols) const { return {data, dtype, new_rows, new_cols}; }

 private:
  // A dry run's tensors have no memory.
  void* address(int64_t element) const {
    return data == nullptr ? nullptr : as<std::byte>() + element * size_of(dtype);
  }
};

}  // namespace megatrain
