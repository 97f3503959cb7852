#pragma once

#define KERNEL_NAMESPACE cpu_kernels

#include "core/backend/backend.hpp"
#include "core/backend/profile.hpp"
#include "core/cpu/host_rows.hpp"

#if defined(__SSE2__) || defined(__aarch64__)
#include "core/kernels/simd_pack.hpp"
#else
#include "core/kernels/array_pack.hpp"
#endif

namespace megatrain::cpu_kernels {

constexpr Device device = Device::cpu;

template <bool whole = false, class Body>
void for_each_row(const char* label, Stream& stream, int64_t rows, const Body& body) {
  const Profile::Scope scope(stream.profile(), label);
  run_on_threads<whole>(label, rows, body);
}

}  // namespace megatrain::cpu_kernels
