#pragma once

#include <vector>

#include "core/backend/memory.hpp"
#include "core/kernels/inference_kernels.hpp"

namespace megatrain {

/// A vector of changing length that goes between the host and a back end.
template <class T>
class Mirrored {
 public:
  explicit Mirrored(Backend& backend) : backend_(backend), memory_(backend) {}

  /// After `upload` it must stay as it is until the back end is synchronised.
  std::vector<T> host;

  Tensor upload() {
    const Tensor tensor = reserve(1, std::ssize(host));
    if (tensor) backend_.copy(host.data(), tensor.data, tensor.bytes());
    return tensor;
  }
  /// Room for a kernel's result, which `download` then brings to `host`.
  Tensor reserve(int64_t rows, int64_t cols) {
    return tensor_ = {memory_.reserve(rows * cols * size_of(dtype)), dtype, rows, cols};
  }
  void download() {
    host.resize(tensor_.size());
    if (!host.empty()) backend_.copy(tensor_.data, host.data(), tensor_.bytes());
    backend_.synchronize();
  }

 private:
  static constexpr DType dtype = std::is_same_v<T, float> ? DType::fp32 : sizeof(T) == 4 ? DType::int32 : DType::int64;

  Backend& backend_;
  GrowingBuffer memory_;
  Tensor tensor_;
};

class MirroredLists {
 public:
  explicit MirroredLists(Backend& backend) : starts_(backend), values_(backend) { clear(); }

  void clear() {
    starts_.host.assign(1, 0);
    values_.host.clear();
    longest_ = 0;
  }
  void add(std::span<const int32_t> list) {
    values_.host.insert(values_.host.end(), list.begin(), list.end());
    starts_.host.push_back(static_cast<int32_t>(values_.host.size()));
    longest_ = std::max(longest_, std::ssize(list));
  }
  int64_t longest() const { return longest_; }
  Lists upload() { return {starts_.upload(), values_.upload()}; }

 private:
  Mirrored<int32_t> starts_, values_;
  int64_t longest_ = 0;
};

}  // namespace megatrain
