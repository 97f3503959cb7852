#pragma once

#include <cmath>
#include <cstdint>

#include "core/kernels/lanes.hpp"

// A pack of floats in an array: a GPU thread's registers, or what a CPU uses where xsimd has no support for it.
// simd_pack.hpp has the same operations.
namespace megatrain::KERNEL_NAMESPACE {

constexpr int pack_size = 8;  // 16 bytes of a 16-bit type

struct Pack {
  Pack() = default;
  KERNEL_FUNCTION Pack(float value) {  // NOLINT(google-explicit-constructor)
    for (float& lane : lanes) lane = value;
  }
  float lanes[pack_size];
};

/// The pack whose lane i is `value(i)`.
template <class Function>
KERNEL_FUNCTION Pack generate(const Function& value) {
  Pack pack;
  for (int i = 0; i < pack_size; ++i) pack.lanes[i] = value(i);
  return pack;
}

#define LANEWISE(expression)                            \
  {                                                     \
    return generate([&](int i) { return expression; }); \
  }
// clang-format off
KERNEL_FUNCTION Pack operator+(Pack a, Pack b) LANEWISE(a.lanes[i] + b.lanes[i])
KERNEL_FUNCTION Pack operator-(Pack a, Pack b) LANEWISE(a.lanes[i] - b.lanes[i])
KERNEL_FUNCTION Pack operator*(Pack a, Pack b) LANEWISE(a.lanes[i] * b.lanes[i])
KERNEL_FUNCTION Pack operator/(Pack a, Pack b) LANEWISE(a.lanes[i] / b.lanes[i])
KERNEL_FUNCTION Pack fma(Pack a, Pack b, Pack c) LANEWISE(fmaf(a.lanes[i], b.lanes[i], c.lanes[i]))
#ifdef __CUDA_ARCH__
// One instruction each, within 2 units in the last place. CUDA's own functions take four, to keep subnormal numbers.
KERNEL_FUNCTION Pack inverse_of(Pack x) {
  for (float& lane : x.lanes) asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(lane));
  return x;
}
KERNEL_FUNCTION Pack exp2(Pack x) {
  for (float& lane : x.lanes) asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(lane));
  return x;
}
#else
KERNEL_FUNCTION Pack inverse_of(Pack x) LANEWISE(1.0F / x.lanes[i])
KERNEL_FUNCTION Pack exp2(Pack x) LANEWISE(exp2f(x.lanes[i]))
#endif
KERNEL_FUNCTION Pack max(Pack a, Pack b) LANEWISE(fmaxf(a.lanes[i], b.lanes[i]))
KERNEL_FUNCTION Pack abs(Pack x) LANEWISE(fabsf(x.lanes[i]))
KERNEL_FUNCTION Pack sqrt(Pack x) LANEWISE(sqrtf(x.lanes[i]))
KERNEL_FUNCTION Pack log(Pack x) LANEWISE(logf(x.lanes[i]))
KERNEL_FUNCTION Pack where_negative(Pack x, Pack then, Pack otherwise)
    LANEWISE(x.lanes[i] < 0 ? then.lanes[i] : otherwise.lanes[i])
/// `x` in the lanes whose bit is set, and `otherwise` in the rest.
KERNEL_FUNCTION Pack where_set(uint32_t bits, Pack x, Pack otherwise)
    LANEWISE((bits >> i & 1U) != 0 ? x.lanes[i] : otherwise.lanes[i])
#undef LANEWISE

KERNEL_FUNCTION float lane_sum(Pack x) {
  // clang-format on
  float sum = 0;
  for (const float lane : x.lanes) sum += lane;
  return sum;
}

KERNEL_FUNCTION float lane_max(Pack x) {
  float most = x.lanes[0];
  for (const float lane : x.lanes) most = fmaxf(most, lane);
  return most;
}

/// Swaps lane j of pack i with lane i of pack j.
KERNEL_FUNCTION void transpose(Pack (&packs)[pack_size]) {
  Pack before[pack_size];
  for (int i = 0; i < pack_size; ++i) before[i] = packs[i];
  for (int i = 0; i < pack_size; ++i) packs[i] = generate([&](int j) { return before[j].lanes[i]; });
}

/// A GPU hides the wait for memory behind its other warps.
KERNEL_FUNCTION void prefetch(const void* /*address*/) {}

/// A pack, or half of one, as it lies in memory. Its alignment is what makes a GPU move up to 16 bytes at a time.
template <class T, int count = pack_size>
struct alignas(count * sizeof(T) < 16 ? 8 : 16) Stored {
  T values[count];
};
template <class T>
using StoredHalf = Stored<T, pack_size / 2>;

template <class T>
KERNEL_FUNCTION bool is_stored_half(const T* address, Lanes at) {
  return at.count == pack_size / 2 && reinterpret_cast<uintptr_t>(address) % alignof(StoredHalf<T>) == 0;
}

KERNEL_FUNCTION bool is_stored_pack(const void* address, Lanes at) {
  return at.whole || (at.count == pack_size && reinterpret_cast<uintptr_t>(address) % 16 == 0);
}

template <class T>
KERNEL_FUNCTION Pack load(const T* row, Lanes at) {
  const T* from = row + at.first;
  if (is_stored_half(from, at)) {
    const StoredHalf<T> half = *reinterpret_cast<const StoredHalf<T>*>(from);
    return generate([&](int i) { return i < pack_size / 2 ? widen(half.values[i]) : 0.0F; });
  }
  if (!is_stored_pack(from, at)) return generate([&](int i) { return i < at.count ? widen(from[i]) : 0.0F; });
  const Stored<T> stored = *reinterpret_cast<const Stored<T>*>(from);
  return generate([&](int i) { return widen(stored.values[i]); });
}

template <class T>
KERNEL_FUNCTION void store(T* row, Lanes at, Pack x) {
  T* to = row + at.first;
  Stored<T> stored;
  for (int i = 0; i < pack_size; ++i) narrow(x.lanes[i], stored.values[i]);
  if (is_stored_pack(to, at)) {
    *reinterpret_cast<Stored<T>*>(to) = stored;
    return;
  }
  if (is_stored_half(to, at)) {
    *reinterpret_cast<StoredHalf<T>*>(to) = {stored.values[0], stored.values[1], stored.values[2], stored.values[3]};
    return;
  }
  for (int i = 0; i < pack_size; ++i) {
    if (i < at.count) to[i] = stored.values[i];
  }
}

}  // namespace megatrain::KERNEL_NAMESPACE
