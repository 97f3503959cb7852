#pragma once

#include <memory>

#include "core/backend/backend.hpp"

namespace megatrain {

/// Whether this CPU has bf16 instructions that oneDNN uses.
bool cpu_multiplies_bf16();

/// GEMM through oneDNN's matmul, with a plan kept for each shape. One thread at a time may call it.
/// Where the CPU cannot multiply in the operands' type they are widened to fp32, so every precision runs anywhere.
class OnednnGemm {
 public:
  /// Each product runs on all threads, or within a task on the calling one.
  OnednnGemm(Backend& memory, bool in_task);
  ~OnednnGemm();

  void run(Stream& stream, const Gemm& gemm);

 private:
  class Implementation;
  std::unique_ptr<Implementation> implementation_;
};

}  // namespace megatrain
