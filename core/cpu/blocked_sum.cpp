#include "core/cpu/blocked_sum.hpp"

#include "core/cpu/gemm_blocks.hpp"
#include "core/cpu/pack_panels.hpp"
#include "core/cpu/threads.hpp"

namespace megatrain {
namespace {

// A block's operand and result fit in 1 MiB of cache. With few rows, reading `b` would outweigh the arithmetic.
constexpr int64_t least_rows = 48, most_rows = 96, most_cols = 8 * panel_width, most_depth = 4096;

}  // namespace

BlockedSum::BlockedSum(Backend& memory) {
  for (int thread = 0; thread < thread_count(); ++thread) workers_.emplace_back(memory);
}

int64_t BlockedSum::blocks(const Gemm& gemm) const {
  return round_up(ceil_div(gemm.m(), most_rows), std::ssize(workers_));
}

bool BlockedSum::suits(const Gemm& gemm) const {
  const bool is_sum = gemm.transpose_a && gemm.accumulate && gemm.c.dtype == DType::fp32;
  return is_sum && gemm.m() >= least_rows * blocks(gemm) && gemm.k() <= most_depth;
}

void BlockedSum::run(const Gemm& gemm, std::byte* panels, Profile* profile) {
  const Range granules{0, ceil_div(gemm.m(), transposed_granule)};
  parallel_tasks("blocked_sum", blocks(gemm), [&](int thread, int64_t block) {
    const Range part = granules.part(block, blocks(gemm));
    const Range rows = Range{0, gemm.m()}.overlap({part.first * transposed_granule, part.count * transposed_granule});
    workers_[thread].add_rows(gemm, rows, panels, thread == 0 ? profile : nullptr);
  });
}

void BlockedSum::Worker::add_rows(const Gemm& gemm, Range rows, std::byte* panels, Profile* profile) {
  const int64_t bytes = most_rows * (most_depth * size_of(DType::bf16) + most_cols * size_of(DType::fp32));
  Arena arena(blocks.reserve(bytes), bytes);
  const Tensor a = arena.take(DType::bf16, rows.count, gemm.k());
  transpose_block(gemm.a.column_range(rows), a);
  for (int64_t first = 0; first < gemm.n(); first += most_cols) {
    const Range cols = Range{0, gemm.n()}.overlap({first, most_cols});
    const Arena::Scope scope(arena);
    const Gemm block{.a = a, .c = arena.take(DType::fp32, rows.count, cols.count)};
    matmul.run(block, panels + panel_bytes(gemm.k(), first), profile);
    add_block(block.c, gemm.c.row_range(rows).column_range(cols));
  }
}

}  // namespace megatrain
