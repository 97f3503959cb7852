#include "core/cpu/thin_gemm.hpp"

#include "core/kernels/row.hpp"

namespace megatrain {
namespace cpu_kernels {
namespace {

// A tile's sums and one pack of each of its weight rows fill the vector registers: 32 with AVX-512, or else 16.
constexpr int tile_rows = pack_size == 16 ? 6 : 2;
constexpr int tile_cols = 4;

/// Dot products of `Rows` rows of `a` with `tile_cols` rows of `b`. Meanwhile it fetches from `ahead`, `step` bytes
/// for each pack.
template <int Rows, class T, class Output>
__attribute__((flatten)) void multiply_tile(const Gemm& gemm, int64_t row, int64_t col, const char* ahead,
                                            int64_t step) {
  const int64_t k = gemm.a.cols;
  const T* a = gemm.a.row<T>(row);
  const T* b = gemm.b.row<T>(col);
  Pack sums[Rows * tile_cols];
#pragma GCC unroll 32
  for (Pack& sum : sums) sum = Pack(0.0F);
  for (int first = 0; first < k; first += pack_size, ahead += step) {
    const Lanes at{first, pack_size};
    for (int64_t byte = 0; byte < step; byte += 64) __builtin_prefetch(ahead + byte, 0, 2);
    Pack weights[tile_cols];
#pragma GCC unroll 8
    for (int j = 0; j < tile_cols; ++j) weights[j] = load(b + j * k, at);
#pragma GCC unroll 8
    for (int i = 0; i < Rows; ++i) {
      const Pack x = load(a + i * k, at);
#pragma GCC unroll 8
      for (int j = 0; j < tile_cols; ++j) sums[i * tile_cols + j] = fma(x, weights[j], sums[i * tile_cols + j]);
    }
  }
#pragma GCC unroll 32
  for (int i = 0; i < Rows * tile_cols; ++i) {
    const float bias = gemm.bias ? widen(gemm.bias.as<T>()[col + i % tile_cols]) : 0.0F;
    narrow(lane_sum(sums[i]) + bias, gemm.c.row<Output>(row + i / tile_cols)[col + i % tile_cols]);
  }
}

template <class T, class Output, int Rows = tile_rows>
void multiply_rows(const Gemm& gemm, Range rows, int64_t col, const char* ahead, int64_t step) {
  if constexpr (Rows > 1) {
    if (rows.count < Rows) return multiply_rows<T, Output, Rows - 1>(gemm, rows, col, ahead, step);
  }
  multiply_tile<Rows, T, Output>(gemm, rows.first, col, ahead, step);
}

template <class T, class Output>
void multiply(const Gemm& gemm) {
  const int64_t tiles = ceil_div(gemm.m(), tile_rows);
  const int64_t packs = gemm.k() / pack_size;
  const int64_t step = ceil_div(int64_t{tile_cols} * pack_size * sizeof(T), tiles);
  parallel_for("thin_gemm", gemm.n() / tile_cols, [&](Range strips) {
    for (int64_t strip = strips.first; strip < strips.end(); ++strip) {
      const auto* next =
          reinterpret_cast<const char*>(gemm.b.row<T>(std::min(strip + 1, strips.end() - 1) * tile_cols));
      for (int64_t tile = 0; tile < tiles; ++tile) {
        multiply_rows<T, Output>(gemm, Range{0, gemm.m()}.part(tile, tiles), strip * tile_cols,
                                 next + tile * packs * step, step);
      }
    }
  });
}

}  // namespace
}  // namespace cpu_kernels

bool is_thin(const Gemm& gemm) {
  const bool plain = !gemm.transpose_a && gemm.transpose_b && !gemm.accumulate && gemm.batch == 1;
  const bool whole = gemm.k() % cpu_kernels::pack_size == 0 && gemm.n() % cpu_kernels::tile_cols == 0;
  // Each result ends in a sum across lanes, which only a long `k` repays for more rows.
  return plain && whole && gemm.m() <= (gemm.k() < 256 ? 15 : 32);
}

void thin_gemm(const Gemm& gemm) {
  with_type(gemm.a.dtype, [&](auto type) {
    using T = decltype(type);
    gemm.c.dtype == DType::fp32 ? cpu_kernels::multiply<T, float>(gemm) : cpu_kernels::multiply<T, T>(gemm);
  });
}

}  // namespace megatrain
