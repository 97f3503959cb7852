#pragma once

// The x86 extensions that a compiler may use in the kernels: its macro for each, and the name that a CPU is asked by.
#define X86_FEATURES(FEATURE)             \
  FEATURE(__SSE4_2__, "sse4.2")           \
  FEATURE(__AVX__, "avx")                 \
  FEATURE(__BMI2__, "bmi2")               \
  FEATURE(__FMA__, "fma")                 \
  FEATURE(__AVX2__, "avx2")               \
  FEATURE(__GFNI__, "gfni")               \
  FEATURE(__AVX512F__, "avx512f")         \
  FEATURE(__AVX512BW__, "avx512bw")       \
  FEATURE(__AVX512DQ__, "avx512dq")       \
  FEATURE(__AVX512VL__, "avx512vl")       \
  FEATURE(__AVX512VBMI__, "avx512vbmi")   \
  FEATURE(__AVX512VBMI2__, "avx512vbmi2") \
  FEATURE(__AVX512VNNI__, "avx512vnni")   \
  FEATURE(__AVX512BF16__, "avx512bf16")

namespace megatrain {

/// Compiled with the kernels' flags. They are plain data, so any CPU can read them.
extern const char* const kernel_instruction_set;
/// One for each of X86_FEATURES, in order.
extern const bool kernels_use_feature[];

}  // namespace megatrain
