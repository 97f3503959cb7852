#pragma once

// Marks a function that kernels call. It is always inlined, so each compilation of the kernels has its own.
#ifdef __CUDACC__
#define KERNEL_FUNCTION __device__ __forceinline__
#else
#define KERNEL_FUNCTION inline __attribute__((always_inline))
#endif
