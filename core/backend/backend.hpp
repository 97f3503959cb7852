#pragma once

#include <atomic>
#include <string>
#include <typeinfo>

#include "core/backend/operations.hpp"
#include "core/function_ref.hpp"
#include "core/ownership.hpp"

namespace megatrain {

class Profile;

/// Which compilation of the kernels a stream runs.
enum class Device : uint8_t {
  dry,      ///< none: the model is only walked, to measure its memory
  cpu,      ///< SIMD packs on Kokkos threads
  guarded,  ///< the GPU's packs on the host, in memory that only kernels can read
  cuda
};

/// Work queued on a stream runs in order, and may run after the call returns.
class Stream : Immovable {
 public:
  explicit Stream(Device device) : device_(device) {}
  virtual ~Stream() = default;

  Device device() const { return device_; }

  virtual void gemm(const Gemm& gemm) = 0;
  /// Either side may be host memory. It must stay unchanged, and is not yet written, until `synchronize`.
  virtual void copy(const void* from, void* to, int64_t bytes) = 0;
  virtual void zero(const Tensor& contiguous) = 0;
  virtual void synchronize() = 0;
  /// Memory for one operation's temporaries. The next call may reuse or move it.
  virtual void* scratch(int64_t bytes) = 0;
  /// On a dry stream, takes the place of running a kernel of this type.
  virtual void rehearse(const std::type_info& /*type*/, const void* /*kernel*/) {}

  /// What a CPU's operations add their time to. There is usually none.
  Profile* profile() const { return profile_; }
  virtual void set_profile(Profile* profile) { profile_ = profile; }

 private:
  Device device_;
  Profile* profile_ = nullptr;
};

enum class Memory : uint8_t {
  device,  ///< what kernels work on
  staging  ///< host memory that is quick to copy to and from the device
};

/// How the tiled attention cuts its work.
struct AttentionTiling {
  int64_t queries = 0;
  int64_t keys = 0;
  bool all_heads = false;  ///< whether one task takes every head of a segment, or few enough to stay in a cache
};

/// A device's memory and its main stream.
class Backend : public Stream {
 public:
  using Stream::Stream;

  /// What the start-up summary calls it.
  virtual std::string description() const = 0;
  /// Whether the hardware multiplies in this type. A CPU computes in the others too, only slower.
  virtual bool accelerates(DType precision) const = 0;
  /// The most bytes that this rank can hope to allocate.
  virtual int64_t capacity() const = 0;

  /// Zeroed and aligned to 256 bytes. Throws OutOfMemory.
  void* allocate(int64_t bytes, Memory kind) {
    ++allocations_;
    return acquire(bytes, kind);
  }
  virtual void release(void* data, int64_t bytes, Memory kind) noexcept = 0;
  int64_t allocations() const { return allocations_; }

  /// c = op(a) op(b) + bias + `addend`, which is like c and elsewhere. The product may be rounded before the sum.
  virtual void gemm_plus(const Gemm& product, const Tensor& addend);

  /// The tiled attention, unless the back end has a fused one.
  virtual void attention(const Attention& attention);
  virtual void attention_backward(const Attention& attention, const AttentionGradients& gradients);
  virtual AttentionTiling attention_tiling() const = 0;

  /// Runs independent tasks, each on the stream that it is given. The longest should come first.
  virtual void for_each_task(int64_t tasks, FunctionRef<void(Stream&, int64_t)> task);

 private:
  virtual void* acquire(int64_t bytes, Memory kind) = 0;

  std::atomic<int64_t> allocations_ = 0;
};

}  // namespace megatrain
