#pragma once

#define KERNEL_NAMESPACE guarded_kernels

#include "core/cpu/guarded_backend.hpp"
#include "core/cpu/host_rows.hpp"
#include "core/kernels/array_pack.hpp"

namespace megatrain::guarded_kernels {

constexpr Device device = Device::guarded;

template <bool whole = false, class Body>
void for_each_row(const char* label, Stream& stream, int64_t rows, const Body& body) {
  const DeviceAccess access(stream);
  run_on_threads<whole>(label, rows, body);
}

}  // namespace megatrain::guarded_kernels
