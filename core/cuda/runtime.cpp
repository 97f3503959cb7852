#include "core/cuda/runtime.hpp"

#include "core/error.hpp"

namespace megatrain {

void check_cuda(cudaError_t status, const char* call) {
  if (status == cudaSuccess) return;
  cudaGetLastError();  // or the next kernel launch would report it again
  throw Failure("{} failed: {} ({})", call, cudaGetErrorString(status), cudaGetErrorName(status));
}

CudaStream make_cuda_stream(Priority priority) {
  int least = 0;
  int greatest = 0;
  check_cuda(cudaDeviceGetStreamPriorityRange(&least, &greatest), "cudaDeviceGetStreamPriorityRange");
  cudaStream_t stream = nullptr;
  check_cuda(
      cudaStreamCreateWithPriority(&stream, cudaStreamNonBlocking, priority == Priority::urgent ? greatest : least),
      "cudaStreamCreateWithPriority");
  return CudaStream(stream);
}

CudaEvent make_cuda_event(Timing timing) {
  cudaEvent_t event = nullptr;
  check_cuda(cudaEventCreateWithFlags(&event, timing == Timing::on ? cudaEventDefault : cudaEventDisableTiming),
             "cudaEventCreateWithFlags");
  return CudaEvent(event);
}

bool has_passed(cudaEvent_t event) {
  const cudaError_t status = cudaEventQuery(event);
  if (status == cudaErrorNotReady) {
    cudaGetLastError();  // or the next kernel launch could report "not ready" as its own error
    return false;
  }
  check_cuda(status, "Work on the GPU");
  return true;
}

}  // namespace megatrain
