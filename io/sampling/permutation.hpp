#pragma once

#include <bit>

#include "core/philox.hpp"

namespace megatrain {

/// Uniform on [0, count).
inline int64_t below(uint32_t bits, int64_t count) {
  return static_cast<int64_t>(uint64_t{bits} * static_cast<uint64_t>(count) >> 32);
}

/// Where an epoch's shuffle of [0, size) puts `index`, in O(1) memory. It is a Feistel network on the next even
/// number of bits, applied until the result is in range.
inline int64_t permute(RandomKey key, int64_t epoch, int64_t index, int64_t size) {
  const int half_bits = std::max(2, (static_cast<int>(std::bit_width(static_cast<uint64_t>(size - 1))) + 1) / 2);
  const uint64_t mask = (uint64_t{1} << half_bits) - 1;
  auto value = static_cast<uint64_t>(index);
  do {
    for (uint32_t round = 0; round < 8; ++round) {
      const uint64_t low = value & mask;
      const uint64_t mixed = draw(key, epoch, round, static_cast<uint32_t>(low)).v[0] & mask;
      value = low << half_bits | (value >> half_bits ^ mixed);
    }
  } while (value >= static_cast<uint64_t>(size));
  return static_cast<int64_t>(value);
}

}  // namespace megatrain
