#include "io/checkpoint/digest.hpp"

#include <bit>

namespace megatrain {
namespace {

/// SplitMix64's output function. It is one-to-one, so any change to a single element changes the sum.
uint64_t hash_element(uint64_t index, float value) {
  uint64_t x = index * 0x9e3779b97f4a7c15U + std::bit_cast<uint32_t>(value);
  x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9U;
  x = (x ^ x >> 27) * 0x94d049bb133111ebU;
  return x ^ x >> 31;
}

}  // namespace

void add_to_digest(Digest& digest, int64_t first, const float* values, int64_t count) {
  constexpr uint32_t exponent_bits = 0x7f800000;
  uint64_t sum = 0;
  uint32_t not_finite = 0;
  for (int64_t i = 0; i < count; ++i) {
    sum += hash_element(first + i, values[i]);
    not_finite |= (std::bit_cast<uint32_t>(values[i]) & exponent_bits) == exponent_bits ? 1U : 0U;
  }
  digest = {digest.checksum + sum, digest.is_finite && not_finite == 0};
}

}  // namespace megatrain
