#pragma once

#include <limits>
#include <memory>

#include "core/backend/backend.hpp"

namespace megatrain {

/// A debugging back end that behaves as a GPU does, on the CPU: host code that touches its memory gets SIGSEGV, kernels
/// use the GPU's packs, and attention is batched over heads. It is slow.
std::unique_ptr<Backend> make_guarded_backend(int64_t capacity = std::numeric_limits<int64_t>::max());

/// Lets the host touch a guarded back end's memory during its life. It does nothing on other back ends.
class DeviceAccess : Immovable {
 public:
  explicit DeviceAccess(Stream& stream);
  ~DeviceAccess();

 private:
  Stream& stream_;
};

}  // namespace megatrain
