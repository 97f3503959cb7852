#include "core/cpu/blocked_sum.hpp"

#include "core/cpu/gemm_blocks.hpp"
#include "core/cpu/pack_panels.hpp"
#include "core/cpu/threads.hpp"

namespace megatrain {
namespace {

// A block's operand and result fit in 1 MiB of cache. With few rows, reading `b` would outweigh the arithmetic.
constexpr int64_t least_rows = 48, most_rows = 96, most_cols = 8 * panel_width, most_depth = 4096, fp32_depth = 512;

}  // namespace

BlockedSum::BlockedSum(Backend& memory) {
  for (int thread = 0; thread < thread_count(); ++thread) workers_.emplace_back(memory);
}

int64_t BlockedSum::blocks(const Gemm& gemm) const {
  return round_up(ceil_div(gemm.m(), most_rows), std::ssize(workers_));
}

bool BlockedSum::suits(const Gemm& gemm) const {
  const bool is_sum = gemm.transpose_a && !gemm.transpose_b && gemm.accumulate && gemm.c.dtype == DType::fp32;
  if (!is_sum || gemm.m() < least_rows * blocks(gemm)) return false;
  // oneDNN reads narrow fp32 operands where they lie, and rows that are a multiple of 2 KiB apart evict each other.
  if (gemm.a.dtype == DType::fp32) return gemm.n() <= 256 && gemm.m() % 512 == 0;
  return gemm.k() <= most_depth;
}

void BlockedSum::run(const Gemm& gemm, std::byte* panels, Profile* profile) {
  const Range granules{0, ceil_div(gemm.m(), transposed_granule)};
  parallel_tasks("blocked_sum", blocks(gemm), [&](int thread, int64_t block) {
    const Range part = granules.part(block, blocks(gemm));
    const Range rows = Range{0, gemm.m()}.overlap({part.first * transposed_granule, part.count * transposed_granule});
    Profile* own = thread == 0 ? profile : nullptr;
    Worker& worker = workers_[thread];
    panels != nullptr ? worker.add_rows(gemm, rows, panels, own) : worker.add_fp32_rows(gemm, rows, own);
  });
}

Arena BlockedSum::Worker::empty_arena() {
  const int64_t bytes = most_rows * (most_depth * size_of(DType::bf16) + most_cols * size_of(DType::fp32));
  return {blocks.reserve(bytes), bytes};
}

void BlockedSum::Worker::add_fp32_rows(const Gemm& gemm, Range rows, Profile* profile) {
  for (int64_t first = 0; first < gemm.k(); first += fp32_depth) {
    const Range terms = Range{0, gemm.k()}.overlap({first, fp32_depth});
    const Tensor a = empty_arena().take(DType::fp32, terms.count, rows.count);
    for (int64_t i = 0; i < a.rows; ++i)
      std::copy_n(gemm.a.row<float>(first + i) + rows.first, a.cols, a.row<float>(i));
    matmul.run(
        {.a = a, .b = gemm.b.row_range(terms), .c = gemm.c.row_range(rows), .transpose_a = true, .accumulate = true},
        nullptr, profile);
  }
}

void BlockedSum::Worker::add_rows(const Gemm& gemm, Range rows, std::byte* panels, Profile* profile) {
  Arena arena = empty_arena();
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
