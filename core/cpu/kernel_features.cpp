#include "core/cpu/kernel_features.hpp"

// A feature's macro expands to 1 if it is on, and otherwise stays its own name.
#define TEXT_OF(macro) #macro
#define IS_DEFINED(macro, name) TEXT_OF(macro)[0] == '1',

namespace megatrain {

const bool kernels_use_feature[] = {X86_FEATURES(IS_DEFINED)};

#if defined(__AVX512BW__)
const char* const kernel_instruction_set = "AVX-512";
#elif defined(__AVX2__)
const char* const kernel_instruction_set = "AVX2";
#elif defined(__SSE2__)
const char* const kernel_instruction_set = "SSE";
#elif defined(__ARM_FEATURE_SVE)
const char* const kernel_instruction_set = "NEON and SVE";
#elif defined(__aarch64__)
const char* const kernel_instruction_set = "NEON";
#else
const char* const kernel_instruction_set = "portable kernels";
#endif

}  // namespace megatrain
