#pragma once

#define KERNEL_NAMESPACE cuda_kernels
#define KERNEL [=] __device__

#include "core/backend/profile.hpp"
#include "core/cuda/runtime.hpp"
#include "core/kernels/array_pack.hpp"

namespace megatrain::cuda_kernels {

constexpr Device device = Device::cuda;

/// On a GPU a row is a warp's. Every thread gets the same bits from a reduction.
struct RowThreads {
  static constexpr int count = 32;
  KERNEL_FUNCTION static int rank() { return static_cast<int>(threadIdx.x); }
  KERNEL_FUNCTION static float sum(float value) {
    __syncwarp();  // a shuffle alone does not order earlier loads before the leader's later stores
    for (int distance = count / 2; distance > 0; distance /= 2) value += __shfl_xor_sync(~0U, value, distance);
    return value;
  }
  KERNEL_FUNCTION static Pack sum(Pack pack) {
    return generate([&](int i) { return sum(pack.lanes[i]); });
  }
  KERNEL_FUNCTION static float largest(float value) {
    for (int distance = count / 2; distance > 0; distance /= 2)
      value = fmaxf(value, __shfl_xor_sync(~0U, value, distance));
    return value;
  }
};

constexpr int rows_a_block = 4;
/// Blocks that a multiprocessor must hold at once. This leaves a thread 128 registers to overlap its loads in, or as
/// many as it needs where it may also load lane by lane.
constexpr int least_blocks(bool whole) { return whole ? 4 : 1; }

/// `__grid_constant__` lets inner lambdas refer to what the body captured without a copy in local memory.
template <bool whole, class Body>
__global__ void __launch_bounds__(RowThreads::count* rows_a_block, least_blocks(whole))
    run_rows(const __grid_constant__ Body body, int64_t rows) {
  const int64_t index = int64_t{blockIdx.x} * rows_a_block + threadIdx.y;
  if (index < rows) body({index, whole});
}

template <bool whole = false, class Body>
void for_each_row(const char* label, Stream& stream, int64_t rows, const Body& body) {
  if (rows == 0) return;  // an empty grid is an error
  const Profile::Scope scope(stream.profile(), label);
  const auto blocks = static_cast<unsigned>(ceil_div(rows, rows_a_block));
  run_rows<whole><<<blocks, dim3(RowThreads::count, rows_a_block), 0, handle_of(stream)>>>(body, rows);
  check_cuda(cudaGetLastError(), label);
}

}  // namespace megatrain::cuda_kernels
