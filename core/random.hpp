#pragma once

#include <cstdint>
#include <string_view>

#include "core/range.hpp"

namespace megatrain {

/// Names one random function. Randomness here has no state: a draw is Philox of a key and logical coordinates,
/// so it is the same on any layout and after any restart.
struct RandomKey {
  uint64_t bits = 0;

  /// An independent function for a purpose, such as "dropout" or a parameter's name.
  RandomKey derive(std::string_view purpose) const;
};

}  // namespace megatrain
