#pragma once

#include <memory>
#include <type_traits>

namespace megatrain {

/// Base of types that others point into, and so can be neither copied nor moved.
class Immovable {
 public:
  Immovable(const Immovable&) = delete;
  Immovable& operator=(const Immovable&) = delete;

 protected:
  Immovable() = default;
  ~Immovable() = default;
};

template <auto destroy>
struct CallToDestroy {
  template <class T>
  void operator()(T* handle) const {
    destroy(handle);
  }
};

/// Owns a C library's handle, which is a pointer type.
template <class Handle, auto destroy>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, CallToDestroy<destroy>>;

}  // namespace megatrain
