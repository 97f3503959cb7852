#pragma once

#include "core/backend/backend.hpp"

namespace megatrain {

/// Has no memory and runs nothing. Walking the real model on it is how memory is planned, so the plan cannot drift.
class DryBackend final : public Backend {
 public:
  DryBackend() : Backend(Device::dry) {}

  std::string description() const override { return "dry run"; }
  bool accelerates(DType) const override { return false; }
  int64_t capacity() const override { return 0; }
  void release(void*, int64_t, Memory) noexcept override {}

  void gemm(const Gemm&) override {}
  void copy(const void*, void*, int64_t) override {}
  void zero(const Tensor&) override {}
  void synchronize() override {}
  void* scratch(int64_t) override { return nullptr; }
  void attention(const Attention&) override {}
  void attention_backward(const Attention&, const AttentionGradients&) override {}
  AttentionTiling attention_tiling() const override { return {}; }

 private:
  void* acquire(int64_t, Memory) override { return nullptr; }
};

}  // namespace megatrain
