#pragma once

#include <deque>

#include "core/backend/memory.hpp"
#include "core/cpu/onednn_matmul.hpp"

namespace megatrain {

/// c += a^T b, which is a weight's gradient. oneDNN would wait for memory at each few rows of `a` and of `c`.
/// Here a thread copies a block of `a` into its cache, transposed if it is bf16, and multiplies it there.
class BlockedSum {
 public:
  explicit BlockedSum(Backend& memory);

  /// Whether a product has this form and enough rows for all threads, and gains by it.
  bool suits(const Gemm& gemm) const;
  /// In bf16, `panels` hold `b`. In fp32 there are none.
  void run(const Gemm& gemm, std::byte* panels, Profile* profile);

 private:
  struct Worker {
    explicit Worker(Backend& memory) : matmul(memory, 1), blocks(memory) {}
    void add_rows(const Gemm& gemm, Range rows, std::byte* panels, Profile* profile);
    void add_fp32_rows(const Gemm& gemm, Range rows, Profile* profile);
    Arena empty_arena();

    OnednnMatmul matmul;
    GrowingBuffer blocks;
  };

  int64_t blocks(const Gemm& gemm) const;

  std::deque<Worker> workers_;
};

}  // namespace megatrain
