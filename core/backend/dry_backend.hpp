#pragma once

#include <cstdlib>

#include "core/backend/backend.hpp"
#include "core/error.hpp"

namespace megatrain {

/// Runs nothing, and has only staging memory. Walking the real model on it is how memory and time are planned, so the
/// plan cannot drift.
class DryBackend : public Backend {
 public:
  DryBackend() : Backend(Device::dry) {}

  std::string description() const override { return "dry run"; }
  bool accelerates(DType) const override { return false; }
  int64_t capacity() const override { return 0; }
  void release(void* data, int64_t, Memory) noexcept override { std::free(data); }

  void gemm(const Gemm&) override {}
  void copy(const void*, void*, int64_t) override {}
  void zero(const Tensor&) override {}
  void synchronize() override {}
  void* scratch(int64_t) override { return nullptr; }
  void attention(const Attention&) override {}
  void attention_backward(const Attention&, const AttentionGradients&) override {}
  AttentionTiling attention_tiling() const override { return {}; }

 private:
  void* acquire(int64_t bytes, Memory kind) override {
    if (kind == Memory::device) return nullptr;
    void* data = std::calloc(bytes, 1);
    if (data == nullptr) throw OutOfMemory("the system refused {} bytes more", fmt::group_digits(bytes));
    return data;
  }
};

}  // namespace megatrain
