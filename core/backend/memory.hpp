#pragma once

#include <limits>
#include <span>

#include "core/backend/backend.hpp"
#include "core/error.hpp"

namespace megatrain {

/// A tensor that owns its memory, which starts as zeros.
class Buffer {
 public:
  Buffer() = default;
  Buffer(Backend& backend, DType dtype, int64_t rows, int64_t cols, Memory kind = Memory::device)
      : tensor_{nullptr, dtype, rows, cols}, memory_(nullptr, {&backend, tensor_.bytes(), kind}) {
    if (tensor_.bytes() > 0) memory_.reset(tensor_.data = backend.allocate(tensor_.bytes(), kind));
  }

  /// A vector of `dtype` with the bytes of `values`.
  template <class T>
  static Buffer upload(Backend& backend, DType dtype, std::span<const T> values) {
    Buffer buffer(backend, dtype, 1, static_cast<int64_t>(values.size_bytes()) / size_of(dtype));
    backend.copy(values.data(), buffer->data, buffer->bytes());
    backend.synchronize();
    return buffer;
  }

  const Tensor& operator*() const { return tensor_; }
  const Tensor* operator->() const { return &tensor_; }

 private:
  struct Release {
    Backend* backend;
    int64_t bytes;
    Memory kind;
    void operator()(void* data) const { backend->release(data, bytes, kind); }
  };

  Tensor tensor_;
  std::unique_ptr<void, Release> memory_{nullptr, Release{}};
};

/// Scratch memory that starts at 1 MiB and at least doubles when it must grow, so that it soon stops growing.
class GrowingBuffer {
 public:
  explicit GrowingBuffer(Backend& backend) : backend_(&backend) {}

  void* reserve(int64_t bytes) {
    if (bytes > buffer_->bytes()) {
      const int64_t size = std::max({bytes, 2 * buffer_->bytes(), int64_t{1} << 20});
      backend_->synchronize();
      buffer_ = {};
      buffer_ = Buffer(*backend_, DType::byte, 1, size);
    }
    return buffer_->data;
  }

 private:
  Backend* backend_;
  Buffer buffer_;
};

/// Hands out tensors from a block of memory, as a stack. Their contents start undefined.
class Arena {
 public:
  /// An arena without memory, whose `peak` tells how large a real one must be.
  Arena() = default;
  Arena(void* data, int64_t bytes) : block_{data, DType::byte, 1, bytes} {}

  Tensor take(DType dtype, int64_t rows, int64_t cols) {
    const Tensor tensor{block_.elements({used_, 0}).data, dtype, rows, cols};
    used_ += round_up(tensor.bytes(), alignment);
    peak_ = std::max(peak_, used_);
    if (used_ > block_.cols)
      throw Failure("{} bytes were planned for activations and {} are needed", block_.cols, used_);
    return tensor;
  }
  Tensor take_like(const Tensor& model) { return take(model.dtype, model.rows, model.cols); }

  /// All that is handed out, as bytes.
  Tensor contents() const { return block_.elements({0, used_}); }
  int64_t used() const { return used_; }
  int64_t peak() const { return peak_; }
  /// Takes back everything handed out since `used` had this value.
  void rewind(int64_t used = 0) { used_ = used; }

  /// Takes back what was handed out during its life.
  class Scope : Immovable {
   public:
    explicit Scope(Arena& arena) : arena_(arena), used_(arena.used()) {}
    ~Scope() { arena_.rewind(used_); }

   private:
    Arena& arena_;
    int64_t used_;
  };

  static constexpr int64_t alignment = 256;

 private:
  Tensor block_{nullptr, DType::byte, 1, std::numeric_limits<int64_t>::max()};
  int64_t used_ = 0;
  int64_t peak_ = 0;
};

}  // namespace megatrain
