#pragma once

#include <dlfcn.h>

#include <string>

#include "core/ownership.hpp"

namespace megatrain {

/// A library that is loaded only once it is needed, so that the program starts quickly and runs where it is absent.
/// It is never unloaded, so its functions outlive this object.
class SharedLibrary {
 public:
  /// Opens lib<name>.so.<major>, or throws a Failure.
  SharedLibrary(std::string_view name, int major);

  void* handle() const { return handle_.get(); }
  /// Throws a Failure if there is none of that name.
  void* symbol(const char* name) const;

 private:
  std::string file_;
  Owned<void*, dlclose> handle_;
};

}  // namespace megatrain

/// Declares a member of a table of a library's functions, with the name and type that the library's header gives it.
#define LIBRARY_FUNCTION(name) decltype(&::name) name = nullptr;  // NOLINT(bugprone-macro-parentheses)
/// Fills in that member of `table` from the SharedLibrary `library`.
#define LOAD_LIBRARY_FUNCTION(name) table.name = reinterpret_cast<decltype(table.name)>(library.symbol(#name));
