#pragma once

#include <cuda_runtime_api.h>

#include "core/backend/backend.hpp"

namespace megatrain {

/// Throws a Failure unless `status` is cudaSuccess.
void check_cuda(cudaError_t status, const char* call);

using CudaStream = Owned<cudaStream_t, cudaStreamDestroy>;
using CudaEvent = Owned<cudaEvent_t, cudaEventDestroy>;

/// The blocks of an urgent stream's kernels are scheduled ahead of the others'.
enum class Priority : uint8_t { ordinary, urgent };

enum class Timing : uint8_t { off, on };

CudaStream make_cuda_stream(Priority priority);
CudaEvent make_cuda_event(Timing timing = Timing::off);
/// Whether the GPU has done the work before `event`. It does not wait.
bool has_passed(cudaEvent_t event);

/// `stream` is a CUDA back end's.
cudaStream_t handle_of(Stream& stream);

/// Whether the program has code that the current GPU can run.
cudaError_t find_kernel_image();

}  // namespace megatrain
