#include "core/cuda/shared_library.hpp"

#include "core/error.hpp"

namespace megatrain {

SharedLibrary::SharedLibrary(std::string_view name, int major)
    : file_(fmt::format("lib{}.so.{}", name, major)),
      handle_(dlopen(file_.c_str(), RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE)) {
  if (!handle_) throw Failure("{} cannot be loaded ({}); add its folder to LD_LIBRARY_PATH", file_, dlerror());
}

void* SharedLibrary::symbol(const char* name) const {
  void* address = dlsym(handle_.get(), name);
  if (address == nullptr) throw Failure("{} is too old, as it has no {}", file_, name);
  return address;
}

}  // namespace megatrain
