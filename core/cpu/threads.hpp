#pragma once

#include "core/function_ref.hpp"
#include "core/ownership.hpp"
#include "core/range.hpp"

namespace megatrain {

/// Kokkos and its OpenMP threads, which oneDNN shares. A process starts them once, so within the life of one
/// of these another does nothing.
class Threads : Immovable {
 public:
  explicit Threads(int count);
  ~Threads();

 private:
  bool is_outermost_;
};

/// Gives the calling thread the arithmetic that those threads have.
void flush_subnormals();

int thread_count();

/// Gives each thread one consecutive part of [0, count). Within a task, the calling thread takes it all.
void parallel_for(const char* label, int64_t count, FunctionRef<void(Range)> body);

/// Hands out tasks in order to whichever thread is free.
void parallel_tasks(const char* label, int64_t tasks, FunctionRef<void(int thread, int64_t task)> body);

}  // namespace megatrain
