#pragma once

// KERNEL_FUNCTION marks a function that kernels call. It is always inlined, so each compilation of the kernels has its
// own. UNROLL goes before a loop whose loads a GPU should overlap, as a CPU does by itself.
#ifdef __CUDACC__
#define KERNEL_FUNCTION __device__ __forceinline__
#define PRAGMA(text) _Pragma(#text)
#define UNROLL(times) PRAGMA(unroll times)
#else
#define KERNEL_FUNCTION inline __attribute__((always_inline))
#define UNROLL(times)
#endif
