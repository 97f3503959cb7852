#include "core/cpu/threads.hpp"

#include <omp.h>

#include <Kokkos_Core.hpp>
#include <array>
#include <atomic>
#include <exception>
#include <string>

#ifdef __SSE__
#include <pmmintrin.h>
#endif

namespace megatrain {
namespace {

/// An exception cannot leave an OpenMP region, so the first is carried out of it.
template <class Body>
void on_each_thread(const char* label, const Body& body) {
  thread_local std::string name;  // Kokkos wants a string, and this one keeps its memory
  name = label;
  std::exception_ptr error;
  std::atomic_flag failed;
  Kokkos::parallel_for(name, Kokkos::RangePolicy<Kokkos::OpenMP>(0, thread_count()).set_chunk_size(1), [&](int thread) {
    try {
      body(thread);
    } catch (...) {
      if (!failed.test_and_set()) error = std::current_exception();
    }
  });
  if (error) std::rethrow_exception(error);
}

}  // namespace

Threads::Threads(int count) : is_outermost_(!Kokkos::is_initialized()) {
  if (!is_outermost_) return;
  omp_set_dynamic(0);
  omp_set_num_threads(count);
  // Arguments are the one way to start Kokkos that versions 3 to 5 share.
  std::array<std::string, 2> words{"megatrain", "--kokkos-disable-warnings"};
  std::array<char*, 3> arguments{words[0].data(), words[1].data(), nullptr};
  int argument_count = 2;
  Kokkos::initialize(argument_count, arguments.data());
  on_each_thread("flush_subnormals", [](int) { flush_subnormals(); });
}

Threads::~Threads() {
  if (is_outermost_) Kokkos::finalize();
}

void flush_subnormals() {
#ifdef __SSE__
  // Small attention weights and idle Adam moments underflow, and x86 can be a hundred times slower on subnormals.
  _MM_SET_FLUSH_ZERO_MODE(_MM_FLUSH_ZERO_ON);
  _MM_SET_DENORMALS_ZERO_MODE(_MM_DENORMALS_ZERO_ON);
#endif
}

int thread_count() { return omp_get_max_threads(); }

void parallel_for(const char* label, int64_t count, FunctionRef<void(Range)> body) {
  const Range all{0, count};
  const int threads = thread_count();
  if (count < 2 || threads == 1 || omp_in_parallel() != 0) return body(all);
  on_each_thread(label, [&](int thread) { body(all.part(thread, threads)); });
}

void parallel_tasks(const char* label, int64_t tasks, FunctionRef<void(int, int64_t)> body) {
  std::atomic<int64_t> next = 0;
  on_each_thread(label, [&](int thread) {
    for (int64_t task = next++; task < tasks; task = next++) body(thread, task);
  });
}

}  // namespace megatrain
