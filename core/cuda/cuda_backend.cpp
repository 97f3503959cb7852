#include "core/cuda/cuda_backend.hpp"

#include <cstring>
#include <thread>

#include "core/backend/profile.hpp"
#include "core/cuda/cublas_gemm.hpp"
#include "core/cuda/fused_attention.hpp"
#include "core/cuda/runtime.hpp"

namespace megatrain {
namespace {

/// Numbers points in one stream's work. An old number comes to name a later point, which is still safe to wait for.
class Marks {
 public:
  explicit Marks(int64_t kept) {
    for (int64_t i = 0; i < kept; ++i) events_.push_back(make_cuda_event());
  }

  int64_t add(cudaStream_t stream) {
    check_cuda(cudaEventRecord(at(++count_), stream), "cudaEventRecord");
    return count_;
  }
  cudaEvent_t at(int64_t number) const { return events_[number % std::ssize(events_)].get(); }

 private:
  std::vector<CudaEvent> events_;
  int64_t count_ = 0;
};

CudaStream open_gpu(const Gpu& gpu) {
  check_cuda(cudaSetDevice(gpu.index), "cudaSetDevice");
  const cudaError_t status = find_kernel_image();
  if (status == cudaErrorNoKernelImageForDevice || status == cudaErrorInvalidDeviceFunction) {
    throw Failure("this program has no code for the {}; build it with -DCMAKE_CUDA_ARCHITECTURES={}", gpu.name,
                  gpu.capability);
  }
  check_cuda(status, "cudaFuncGetAttributes");
  return make_cuda_stream(Priority::ordinary);
}

bool is_pageable(const void* data) {
  cudaPointerAttributes attributes{};
  check_cuda(cudaPointerGetAttributes(&attributes, data), "cudaPointerGetAttributes");
  return attributes.type == cudaMemoryTypeUnregistered;
}

/// A collective whose peer is gone never ends, and a CUDA call that blocks behind it never returns. So the host waits
/// for the GPU only in `wait_for`, which keeps asking the side streams how they are.
class CudaBackend final : public Backend {
 public:
  CudaBackend(const Gpu& gpu, Notify notify, AroundWait around_wait)
      : Backend(Device::cuda),
        gpu_(gpu),
        around_wait_(std::move(around_wait)),
        stream_(open_gpu(gpu)),
        gemm_(std::make_unique<CublasGemm>(CublasLibrary::load(), *this, handle())),
        attention_(std::make_unique<FusedAttention>(*this, gpu.capability, std::move(notify))) {}

  ~CudaBackend() override {
    if (!may_be_stuck()) return;
    static_cast<void>(gemm_.release());
    static_cast<void>(attention_.release());
  }

  std::string description() const override { return gpu_.name; }
  bool accelerates(DType precision) const override { return gpu_.accelerates(precision); }
  int64_t capacity() const override { return gpu_.bytes; }
  void release(void* data, int64_t /*bytes*/, Memory kind) noexcept override {
    if (!may_be_stuck()) kind == Memory::device ? cudaFree(data) : cudaFreeHost(data);
  }

  void gemm(const Gemm& gemm) override { gemm_plus(gemm, {}); }
  void gemm_plus(const Gemm& product, const Tensor& addend) override {
    keep_queue_short();
    const Profile::Scope scope(profile(), product);
    gemm_->run(product, addend);
  }
  void copy(const void* from, void* to, int64_t bytes) override {
    if (bytes == 0) return;
    if (is_pageable(from) || is_pageable(to)) synchronize();  // or the copy itself would block
    const Profile::Scope scope(profile(), "copy");
    check_cuda(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, handle()), "cudaMemcpyAsync");
  }
  void zero(const Tensor& tensor) override {
    if (tensor.bytes() == 0) return;
    const Profile::Scope scope(profile(), "zero");
    check_cuda(cudaMemsetAsync(tensor.data, 0, tensor.bytes(), handle()), "cudaMemsetAsync");
  }
  void synchronize() override { wait_for(marks_.add(handle())); }
  void* scratch(int64_t bytes) override { return scratch_.reserve(bytes); }

  void attention(const Attention& attention) override {
    const Profile::Scope scope(profile(), "attention");
    attention_->forward(attention);
  }
  void attention_backward(const Attention& attention, const AttentionGradients& gradients) override {
    const Profile::Scope scope(profile(), "attention_backward");
    attention_->backward(attention, gradients);
  }
  /// Large, as each tile costs several launches.
  AttentionTiling attention_tiling() const override { return {.queries = 512, .keys = 1024, .all_heads = true}; }

  cudaStream_t handle() const { return stream_.get(); }

  void watch(const SideStream* side, std::function<void()> check) {
    checks_[side] = std::move(check);
    has_peers_ = true;
  }
  void forget(const SideStream* side) { checks_.erase(side); }

 private:
  static constexpr int64_t gemms_a_mark = 32;
  static constexpr int64_t marks_ahead = 4;

  void* acquire(int64_t bytes, Memory kind) override {
    void* data = nullptr;
    const bool on_gpu = kind == Memory::device;
    const cudaError_t status = on_gpu ? cudaMalloc(&data, bytes) : cudaMallocHost(&data, bytes);
    if (status == cudaErrorMemoryAllocation) throw_out_of_memory(bytes, kind);
    check_cuda(status, on_gpu ? "cudaMalloc" : "cudaMallocHost");
    if (on_gpu) {
      zero({data, DType::byte, 1, bytes});
    } else {
      std::memset(data, 0, bytes);
    }
    return data;
  }

  [[noreturn]] void throw_out_of_memory(int64_t bytes, Memory kind) const {
    cudaGetLastError();  // or the next kernel launch would report it again
    const auto mebibytes = [](auto size) { return fmt::group_digits(ceil_div(static_cast<int64_t>(size), 1 << 20)); };
    if (kind == Memory::staging) throw OutOfMemory("the system refused to pin {} MiB more", mebibytes(bytes));
    size_t free = 0;
    size_t total = 0;
    check_cuda(cudaMemGetInfo(&free, &total), "cudaMemGetInfo");
    throw OutOfMemory("{} MiB more are needed on the {}, which has {} of {} MiB free", mebibytes(bytes), gpu_.name,
                      mebibytes(free), mebibytes(total));
  }

  void wait_for(int64_t mark) {
    around_wait_([&] {
      while (!has_passed(marks_.at(mark))) {
        for (const auto& [side, check] : checks_) check();
        std::this_thread::yield();
      }
    });
  }

  /// A launch blocks once about a thousand are queued, so the host stays within a few hundred of the GPU.
  void keep_queue_short() {
    if (!has_peers_ || ++gemms_ % gemms_a_mark != 0) return;
    const int64_t mark = marks_.add(handle());
    if (mark > marks_ahead) wait_for(mark - marks_ahead);
  }

  /// Freeing waits for the whole GPU. An error that is ending the job must not wait, so it leaves that to the exit.
  bool may_be_stuck() const { return has_peers_ && std::uncaught_exceptions() > 0; }

  Gpu gpu_;
  AroundWait around_wait_;
  CudaStream stream_;
  Marks marks_{marks_ahead + 1};
  std::map<const SideStream*, std::function<void()>> checks_;
  bool has_peers_ = false;
  int64_t gemms_ = 0;
  GrowingBuffer scratch_{*this};
  std::unique_ptr<CublasGemm> gemm_;
  std::unique_ptr<FusedAttention> attention_;
};

class CudaSideStream final : public SideStream {
 public:
  explicit CudaSideStream(CudaBackend& backend) : backend_(backend) {}
  ~CudaSideStream() override { backend_.forget(this); }

  cudaStream_t handle() const override { return stream_.get(); }
  void follow(Stream& stream) override {
    check_cuda(cudaEventRecord(followed_.get(), handle_of(stream)), "cudaEventRecord");
    check_cuda(cudaStreamWaitEvent(handle(), followed_.get(), 0), "cudaStreamWaitEvent");
  }
  Ticket mark() override { return {marks_.add(handle())}; }
  void hold_back(Stream& stream, Ticket ticket) override {
    const Profile::Scope scope(stream.profile(), "communication");
    check_cuda(cudaStreamWaitEvent(handle_of(stream), marks_.at(ticket.number), 0), "cudaStreamWaitEvent");
  }
  void watch(std::function<void()> check) override { backend_.watch(this, std::move(check)); }

 private:
  CudaBackend& backend_;
  CudaStream stream_ = make_cuda_stream(Priority::urgent);  ///< other ranks wait for its kernels
  CudaEvent followed_ = make_cuda_event();  ///< a wait keeps the point that the event had then, so one serves
  Marks marks_{256};                        ///< more than a model has buckets in flight
};

}  // namespace

cudaStream_t handle_of(Stream& stream) { return static_cast<CudaBackend&>(stream).handle(); }

std::unique_ptr<Backend> make_cuda_backend(const Gpu& gpu, Notify notify, AroundWait around_wait) {
  return std::make_unique<CudaBackend>(gpu, std::move(notify), std::move(around_wait));
}

std::unique_ptr<SideStream> make_side_stream(Backend& backend) {
  return std::make_unique<CudaSideStream>(dynamic_cast<CudaBackend&>(backend));
}

}  // namespace megatrain
