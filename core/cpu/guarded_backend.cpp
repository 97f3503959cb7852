#include "core/cpu/guarded_backend.hpp"

#include <sys/mman.h>

#include <cstdlib>
#include <map>

#include "core/backend/memory.hpp"
#include "core/cpu/cpu_backend.hpp"

namespace megatrain {
namespace {

class GuardedBackend final : public Backend {
 public:
  explicit GuardedBackend(int64_t capacity) : Backend(Device::guarded), cpu_(make_cpu_backend(capacity)) {}

  std::string description() const override { return cpu_->description() + " with guarded memory"; }
  bool accelerates(DType precision) const override { return cpu_->accelerates(precision); }
  int64_t capacity() const override { return cpu_->capacity(); }
  void release(void* data, int64_t bytes, Memory kind) noexcept override {
    blocks_.erase(data);
    cpu_->release(data, bytes, kind);
  }

  void gemm(const Gemm& gemm) override {
    const DeviceAccess access(*this);
    cpu_->gemm(gemm);
  }
  void copy(const void* from, void* to, int64_t bytes) override {
    const DeviceAccess access(*this);
    cpu_->copy(from, to, bytes);
  }
  void zero(const Tensor& tensor) override {
    const DeviceAccess access(*this);
    cpu_->zero(tensor);
  }
  void synchronize() override {}
  void* scratch(int64_t bytes) override { return scratch_.reserve(bytes); }

  /// Small, so that short test sequences cross tiles.
  AttentionTiling attention_tiling() const override { return {.queries = 48, .keys = 64, .all_heads = true}; }

  void open() {
    if (visitors_++ == 0) protect_all();
  }
  void close() {
    if (--visitors_ == 0) protect_all();
  }

 private:
  void* acquire(int64_t bytes, Memory kind) override {
    void* data = cpu_->allocate(bytes, kind);
    if (kind == Memory::device) blocks_[data] = static_cast<size_t>(bytes);
    protect_all();
    return data;
  }

  void protect_all() const {
    for (const auto& [data, bytes] : blocks_) {
      if (mprotect(data, bytes, visitors_ > 0 ? PROT_READ | PROT_WRITE : PROT_NONE) != 0) std::abort();
    }
  }

  std::unique_ptr<Backend> cpu_;
  std::map<void*, size_t> blocks_;
  int visitors_ = 0;
  GrowingBuffer scratch_{*this};
};

}  // namespace

std::unique_ptr<Backend> make_guarded_backend(int64_t capacity) { return std::make_unique<GuardedBackend>(capacity); }

DeviceAccess::DeviceAccess(Stream& stream) : stream_(stream) {
  if (stream_.device() == Device::guarded) static_cast<GuardedBackend&>(stream_).open();
}

DeviceAccess::~DeviceAccess() {
  if (stream_.device() == Device::guarded) static_cast<GuardedBackend&>(stream_).close();
}

}  // namespace megatrain
