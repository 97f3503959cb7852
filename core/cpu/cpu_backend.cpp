#include "core/cpu/cpu_backend.hpp"

#include <sys/mman.h>

#include <cstring>
#include <deque>

#include "core/backend/memory.hpp"
#include "core/backend/profile.hpp"
#include "core/cpu/cpu_gemm.hpp"
#include "core/cpu/instruction_set.hpp"
#include "core/cpu/threads.hpp"

namespace megatrain {
namespace {

/// Runs `body` on pieces of a block of bytes, on all threads if it is large.
template <class Body>
void for_bytes(const char* label, const Stream& stream, int64_t bytes, const Body& body) {
  const Profile::Scope scope(stream.profile(), label);
  constexpr int64_t piece = 1 << 18;
  parallel_for(label, ceil_div(bytes, piece), [&](Range pieces) {
    const Range range = Range{0, bytes}.overlap({pieces.first * piece, pieces.count * piece});
    if (range.count > 0) body(range.first, static_cast<size_t>(range.count));
  });
}

/// A stream's operations, done at once by the calling thread and, outside a task, by all the others.
class HostStream final : public Stream {
 public:
  HostStream(Backend& memory, bool in_task)
      : Stream(Device::cpu), in_task_(in_task), gemm_(memory, in_task), scratch_(memory) {}

  void gemm(const Gemm& gemm) override {
    const auto scope = in_task_ ? Profile::Scope(profile(), "gemm_attention") : Profile::Scope(profile(), gemm);
    gemm_.run(*this, gemm);
  }
  void copy(const void* from, void* to, int64_t bytes) override {
    for_bytes("copy", *this, bytes, [&](int64_t first, size_t count) {
      std::memcpy(static_cast<std::byte*>(to) + first, static_cast<const std::byte*>(from) + first, count);
    });
  }
  void zero(const Tensor& tensor) override {
    for_bytes("zero", *this, tensor.bytes(),
              [&](int64_t first, size_t count) { std::memset(tensor.as<std::byte>() + first, 0, count); });
  }
  void synchronize() override {}
  void* scratch(int64_t bytes) override { return scratch_.reserve(bytes); }

 private:
  bool in_task_;
  CpuGemm gemm_;
  GrowingBuffer scratch_;
};

class CpuBackend final : public Backend {
 public:
  explicit CpuBackend(int64_t capacity) : Backend(Device::cpu), capacity_(capacity), all_threads_(*this, false) {
    for (int thread = 0; thread < thread_count(); ++thread) workers_.emplace_back(*this, true);
  }

  std::string description() const override { return fmt::format("CPU ({})", instruction_set_name()); }
  bool accelerates(DType precision) const override { return precision == DType::bf16 && cpu_multiplies_bf16(); }
  int64_t capacity() const override { return capacity_; }
  void release(void* data, int64_t bytes, Memory) noexcept override { munmap(data, static_cast<size_t>(bytes)); }

  void gemm(const Gemm& gemm) override { all_threads_.gemm(gemm); }
  void copy(const void* from, void* to, int64_t bytes) override { all_threads_.copy(from, to, bytes); }
  void zero(const Tensor& tensor) override { all_threads_.zero(tensor); }
  void synchronize() override {}
  void* scratch(int64_t bytes) override { return all_threads_.scratch(bytes); }
  /// The first worker is the calling thread.
  void set_profile(Profile* profile) override {
    Backend::set_profile(profile);
    all_threads_.set_profile(profile);
    workers_.front().set_profile(profile);
  }

  /// One thread's tiles stay in its own cache.
  AttentionTiling attention_tiling() const override { return {.queries = 128, .keys = 512, .all_heads = false}; }

  void for_each_task(int64_t tasks, FunctionRef<void(Stream&, int64_t)> task) override {
    const Profile::Scope scope(profile(), "waiting_for_tasks");
    parallel_tasks("tasks", tasks, [&](int thread, int64_t index) { task(workers_[thread], index); });
  }

 private:
  /// Pages take up memory only once they are touched, and huge ones spare the GEMMs their TLB misses.
  void* acquire(int64_t bytes, Memory) override {
    const auto size = static_cast<size_t>(bytes);
    void* data = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (data == MAP_FAILED) throw OutOfMemory("the system refused {} bytes more", fmt::group_digits(bytes));
    madvise(data, size, MADV_HUGEPAGE);  // only advice
    return data;
  }

  int64_t capacity_;
  HostStream all_threads_;
  std::deque<HostStream> workers_;
};

}  // namespace

std::unique_ptr<Backend> make_cpu_backend(int64_t capacity) { return std::make_unique<CpuBackend>(capacity); }

}  // namespace megatrain
