#pragma once

#include <bit>
#include <cstdint>

#include "core/kernel_function.hpp"
#include "core/tensor.hpp"

#ifdef __CUDACC__
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#endif

namespace megatrain {

// The 16-bit storage formats. Arithmetic is always in fp32, and narrowing rounds to the nearest even.
struct Bf16 {
  uint16_t bits;
};
struct Fp16 {
  uint16_t bits;
};

KERNEL_FUNCTION float widen(float value) { return value; }
KERNEL_FUNCTION void narrow(float value, float& out) { out = value; }

#ifdef __CUDACC__

KERNEL_FUNCTION float widen(Bf16 value) { return __bfloat162float(__ushort_as_bfloat16(value.bits)); }
KERNEL_FUNCTION float widen(Fp16 value) { return __half2float(__ushort_as_half(value.bits)); }
KERNEL_FUNCTION void narrow(float value, Bf16& out) { out.bits = __bfloat16_as_ushort(__float2bfloat16_rn(value)); }
KERNEL_FUNCTION void narrow(float value, Fp16& out) { out.bits = __half_as_ushort(__float2half_rn(value)); }

#else

KERNEL_FUNCTION float widen(Bf16 value) { return std::bit_cast<float>(uint32_t{value.bits} << 16); }
KERNEL_FUNCTION float widen(Fp16 value) {
  const uint32_t magnitude = value.bits & 0x7fffU;
  const uint32_t rebias = magnitude >= 0x7c00U ? 0x70000000U : 0x38000000U;  // infinity and NaN keep the top exponent
  const float result =
      magnitude < 0x400U ? static_cast<float>(magnitude) * 0x1p-24F : std::bit_cast<float>((magnitude << 13) + rebias);
  return (value.bits & 0x8000U) != 0 ? -result : result;
}

/// The bf16 nearest to a float, from its bits or from a vector of them.
template <class Bits>
KERNEL_FUNCTION Bits bf16_bits(Bits bits) {
  const Bits quiet_nan = bits | 0x400000U;
  return ((bits & 0x7fffffffU) > 0x7f800000U ? quiet_nan : bits + 0x7fffU + ((bits >> 16) & 1U)) >> 16;
}

KERNEL_FUNCTION void narrow(float value, Bf16& out) {
  out.bits = static_cast<uint16_t>(bf16_bits(std::bit_cast<uint32_t>(value)));
}
KERNEL_FUNCTION void narrow(float value, Fp16& out) {
  const auto bits = std::bit_cast<uint32_t>(value);
  const uint32_t magnitude = bits & 0x7fffffffU;
  uint32_t result = 0;
  if (magnitude >= 0x47800000U) {
    result = magnitude > 0x7f800000U ? 0x7e00U : 0x7c00U;
  } else if (magnitude < 0x38800000U) {  // subnormal: adding 0.5 leaves the rounded multiple of 2^-24 in the low bits
    result = std::bit_cast<uint32_t>(std::bit_cast<float>(magnitude) + 0.5F) - 0x3f000000U;
  } else {
    result = (magnitude - 0x38000000U + 0xfffU + ((magnitude >> 13) & 1U)) >> 13;
  }
  out.bits = static_cast<uint16_t>(result | ((bits >> 16) & 0x8000U));
}

#endif

/// Calls `body` with a value of the C++ type that stores `precision`.
template <class Body>
void with_type(DType precision, const Body& body) {
  switch (precision) {
    case DType::bf16: body(Bf16{}); break;
    case DType::fp16: body(Fp16{}); break;
    default: body(float{});
  }
}

}  // namespace megatrain
