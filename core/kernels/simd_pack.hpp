#pragma once

#include <array>
#include <bit>
#include <cstring>
#include <xsimd/xsimd.hpp>

#include "core/kernels/lanes.hpp"

// A pack of floats in one of the CPU's vector registers. array_pack.hpp has the same operations.
namespace megatrain::KERNEL_NAMESPACE {

using Pack = xsimd::batch<float>;
using Words = xsimd::batch<int32_t>;
constexpr int pack_size = Pack::size;

using xsimd::abs;
using xsimd::fma;
using xsimd::log;
using xsimd::max;
using xsimd::sqrt;

/// The pack whose lane i is `value(i)`.
template <class Function>
KERNEL_FUNCTION Pack generate(const Function& value) {
  alignas(Pack) float lanes[pack_size];
  for (int i = 0; i < pack_size; ++i) lanes[i] = value(i);
  return Pack::load_aligned(lanes);
}

/// Swaps lane j of pack i with lane i of pack j. Its fixed sizes let compilers do that in registers.
KERNEL_FUNCTION void transpose(Pack (&packs)[pack_size]) {
  float before[pack_size][pack_size], after[pack_size][pack_size];
  for (int i = 0; i < pack_size; ++i) packs[i].store_unaligned(before[i]);
  for (int i = 0; i < pack_size; ++i) {
    for (int j = 0; j < pack_size; ++j) after[j][i] = before[i][j];
  }
  for (int i = 0; i < pack_size; ++i) packs[i] = Pack::load_unaligned(after[i]);
}

/// Asks for memory that will soon be used, where a CPU could not foresee it.
KERNEL_FUNCTION void prefetch(const void* address) { __builtin_prefetch(address); }

KERNEL_FUNCTION Pack inverse_of(Pack x) { return Pack(1.0F) / x; }

KERNEL_FUNCTION Pack where_negative(Pack x, Pack then, Pack otherwise) {
  return xsimd::select(x < Pack(0.0F), then, otherwise);
}

#if defined(__AVX512BW__) && defined(__AVX512VL__) && defined(__AVX512DQ__)
#define AVX512_PACKS

// xsimd has no masked or 16-bit loads, and a head of 24 columns is mostly a short pack.
KERNEL_FUNCTION __mmask16 mask_of(Lanes at) { return static_cast<__mmask16>((1U << at.count) - 1); }
KERNEL_FUNCTION __m256i load_halves(const void* from, Lanes at) { return _mm256_maskz_loadu_epi16(mask_of(at), from); }
KERNEL_FUNCTION void store_halves(void* to, Lanes at, __m256i halves) {
  _mm256_mask_storeu_epi16(to, mask_of(at), halves);
}

KERNEL_FUNCTION Pack load(const float* row, Lanes at) { return _mm512_maskz_loadu_ps(mask_of(at), row + at.first); }
KERNEL_FUNCTION Pack load(const Fp16* row, Lanes at) { return _mm512_cvtph_ps(load_halves(row + at.first, at)); }
KERNEL_FUNCTION Pack load(const Bf16* row, Lanes at) {
  return _mm512_castsi512_ps(_mm512_slli_epi32(_mm512_cvtepu16_epi32(load_halves(row + at.first, at)), 16));
}

KERNEL_FUNCTION void store(float* row, Lanes at, Pack x) { _mm512_mask_storeu_ps(row + at.first, mask_of(at), x); }
KERNEL_FUNCTION void store(Fp16* row, Lanes at, Pack x) {
  store_halves(row + at.first, at, _mm512_cvtps_ph(x, _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC));
}
#ifdef __AVX512BF16__
KERNEL_FUNCTION void store(Bf16* row, Lanes at, Pack x) {
  store_halves(row + at.first, at, reinterpret_cast<__m256i>(_mm512_cvtneps_pbh(x)));
}
#endif

/// `x` in the lanes whose bit is set, and `otherwise` in the rest.
KERNEL_FUNCTION Pack where_set(uint32_t bits, Pack x, Pack otherwise) {
  return _mm512_mask_blend_ps(static_cast<__mmask16>(bits), otherwise, x);
}
KERNEL_FUNCTION float lane_sum(Pack x) { return _mm512_reduce_add_ps(x); }
KERNEL_FUNCTION float lane_max(Pack x) { return _mm512_reduce_max_ps(x); }

/// 2^floor(x) times `of_fraction(x - floor(x))`.
template <class Function>
KERNEL_FUNCTION Pack scaled_by_floor(Pack x, const Function& of_fraction) {
  return _mm512_scalef_ps(of_fraction(_mm512_reduce_ps(x, _MM_FROUND_TO_NEG_INF | _MM_FROUND_NO_EXC)), x);
}

#else

KERNEL_FUNCTION Pack where_set(uint32_t bits, Pack x, Pack otherwise) {
  constexpr int32_t lane_bits[16] = {1, 2, 4, 8, 16, 32, 64, 128, 256, 512, 1024, 2048, 4096, 8192, 16384, 32768};
  const Words chosen = Words(static_cast<int32_t>(bits)) & Words::load_unaligned(lane_bits);
  return xsimd::select(xsimd::to_float(chosen) != Pack(0.0F), x, otherwise);
}

template <class Combine>
KERNEL_FUNCTION float fold_lanes(Pack x, const Combine& combine) {
  alignas(Pack) float lanes[pack_size];
  x.store_aligned(lanes);
  for (int half = pack_size / 2; half > 0; half /= 2) {
    for (int i = 0; i < half; ++i) lanes[i] = combine(lanes[i], lanes[i + half]);
  }
  return lanes[0];
}
KERNEL_FUNCTION float lane_sum(Pack x) {
  return fold_lanes(x, [](float a, float b) { return a + b; });
}
KERNEL_FUNCTION float lane_max(Pack x) {
  return fold_lanes(x, [](float a, float b) { return a > b ? a : b; });
}

template <class Function>
KERNEL_FUNCTION Pack scaled_by_floor(Pack x, const Function& of_fraction) {
  x = xsimd::select(x < Pack(-126.0F), Pack(-126.0F), x);  // unlike max, this keeps a NaN on every instruction set
  const Pack whole = xsimd::floor(x);
  return xsimd::ldexp(of_fraction(x - whole), xsimd::to_int(whole));
}

KERNEL_FUNCTION Pack load(const float* row, Lanes at) {
  if (at.count == pack_size) return Pack::load_unaligned(row + at.first);
  return generate([&](int i) { return i < at.count ? row[at.first + i] : 0.0F; });
}

#endif

// What the instruction set has no overload for above. xsimd cannot widen or narrow lanes, so bf16 uses the compiler's
// own vectors; fp16, which no CPU here multiplies, goes lane by lane.
using PackBits [[gnu::vector_size(4 * pack_size)]] = uint32_t;
using PackHalves [[gnu::vector_size(2 * pack_size)]] = uint16_t;

template <class T>
KERNEL_FUNCTION Pack load(const T* row, Lanes at) {
  if constexpr (std::is_same_v<T, Bf16>) {
    if (at.count == pack_size) {
      PackHalves halves;
      std::memcpy(&halves, row + at.first, sizeof halves);
      return std::bit_cast<Pack>(__builtin_convertvector(halves, PackBits) << 16);
    }
  }
  return generate([&](int i) { return i < at.count ? widen(row[at.first + i]) : 0.0F; });
}

template <class T>
KERNEL_FUNCTION void store(T* row, Lanes at, Pack x) {
  T lanes[pack_size];
  if constexpr (std::is_same_v<T, Bf16>) {
    const PackHalves halves = __builtin_convertvector(bf16_bits(std::bit_cast<PackBits>(x)), PackHalves);
    std::memcpy(lanes, &halves, sizeof lanes);
  } else {
    const auto values = std::bit_cast<std::array<float, pack_size>>(x);
    for (int i = 0; i < pack_size; ++i) narrow(values[i], lanes[i]);
  }
  if (at.count == pack_size) return static_cast<void>(std::memcpy(row + at.first, lanes, sizeof lanes));
  for (int i = 0; i < pack_size; ++i) {
    if (i < at.count) row[at.first + i] = lanes[i];
  }
}

/// 2^x for x up to 127, within 2 units in the last place. It takes half the instructions of xsimd's, which also
/// handles overflow, and is the inner loop of both softmax and GELU.
KERNEL_FUNCTION Pack exp2(Pack x) {
  return scaled_by_floor(x, [](Pack fraction) {
    Pack result(1.86713249e-3F);  // the minimax polynomial on [0, 1]
    for (const float coefficient : {9.0170252e-3F, 5.57999168e-2F, 2.40164449e-1F, 6.93151312e-1F, 1.0F})
      result = fma(result, fraction, Pack(coefficient));
    return result;
  });
}

}  // namespace megatrain::KERNEL_NAMESPACE
