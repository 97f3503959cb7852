#pragma once

#include <fmt/format.h>

#include <stdexcept>
#include <utility>

namespace megatrain {

/// Something broke that the user's input does not explain.
class Failure : public std::runtime_error {
 public:
  template <class... Args>
  explicit Failure(fmt::format_string<Args...> format, Args&&... args)
      : std::runtime_error(fmt::format(format, std::forward<Args>(args)...)) {}
};

/// The user's input is wrong. The message says what, where, and what would work.
class InputError : public Failure {
 public:
  using Failure::Failure;
};

class OutOfMemory : public Failure {
 public:
  using Failure::Failure;
};

}  // namespace megatrain
