#pragma once

#include <optional>

#include "core/cpu/blocked_sum.hpp"

namespace megatrain {

/// Takes each GEMM to the quickest way that this CPU has for it. One thread at a time may call it.
/// Where the CPU cannot multiply in the operands' type they are widened to fp32, so every precision runs anywhere.
class CpuGemm {
 public:
  /// Each product runs on all threads, or within a task on the calling one.
  CpuGemm(Backend& memory, bool in_task);

  void run(Stream& stream, const Gemm& batch);

 private:
  void multiply(const Stream& stream, const Gemm& gemm);
  void multiply_widened(Stream& stream, const Gemm& gemm);

  bool has_bf16_ = cpu_multiplies_bf16();
  bool takes_panels_ = onednn_takes_panels();
  OnednnMatmul matmul_;
  std::optional<BlockedSum> blocked_sum_;
  GrowingBuffer panels_, widened_;
};

}  // namespace megatrain
