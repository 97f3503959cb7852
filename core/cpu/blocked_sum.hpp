#pragma once

#include <deque>

#include "core/backend/memory.hpp"
#include "core/cpu/onednn_matmul.hpp"

namespace megatrain {

/// c += a^T b in bf16, which is a weight's gradient. oneDNN would wait for memory at each few rows of `a` and of `c`.
/// Here a thread transposes a block of `a` into its cache, multiplies it there, and adds the result in whole rows.
class BlockedSum {
 public:
  explicit BlockedSum(Backend& memory);

  /// Whether a bf16 product has this form, and enough rows for all threads.
  bool suits(const Gemm& gemm) const;
  /// `panels` hold `b`.
  void run(const Gemm& gemm, std::byte* panels, Profile* profile);

 private:
  struct Worker {
    explicit Worker(Backend& memory) : matmul(memory, 1), blocks(memory) {}
    void add_rows(const Gemm& gemm, Range rows, std::byte* panels, Profile* profile);

    OnednnMatmul matmul;
    GrowingBuffer blocks;
  };

  int64_t blocks(const Gemm& gemm) const;

  std::deque<Worker> workers_;
};

}  // namespace megatrain
