#pragma once

#include <cstdint>

namespace megatrain {

struct Digest {
  uint64_t checksum = 0;
  bool is_finite = true;
};

/// Adds the elements of a tensor that have consecutive indices from `first` on.
void add_to_digest(Digest& digest, int64_t first, const float* values, int64_t count);

}  // namespace megatrain
