#pragma once

#include "core/cpu/threads.hpp"
#include "core/kernel_function.hpp"

#define KERNEL [=]

namespace megatrain::KERNEL_NAMESPACE {

/// On the host a row is one thread's.
struct RowThreads {
  static constexpr int count = 1;
  KERNEL_FUNCTION static int rank() { return 0; }
  template <class Value>
  KERNEL_FUNCTION static Value sum(Value value) {
    return value;
  }
  KERNEL_FUNCTION static float largest(float value) { return value; }
};

/// `flatten` inlines the whole body, so that a full pack's lane count is a constant. The body is a copy, so that the
/// compiler knows that no store changes what it captured.
template <bool whole, class Body>
__attribute__((flatten)) void run_rows(const Body body, Range rows) {
  for (int64_t index = rows.first; index < rows.end(); ++index) body({index, whole});
}

template <bool whole, class Body>
void run_on_threads(const char* label, int64_t rows, const Body& body) {
  parallel_for(label, rows, [&](Range part) { run_rows<whole>(body, part); });
}

}  // namespace megatrain::KERNEL_NAMESPACE
