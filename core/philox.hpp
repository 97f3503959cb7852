#pragma once

#include <Random123/philox.h>

#include "core/kernel_function.hpp"
#include "core/random.hpp"

namespace megatrain {

/// The fewest that pass BigCrush.
constexpr unsigned philox_rounds = 7;

/// 128 random bits for the coordinates (major, middle, minor).
KERNEL_FUNCTION philox4x32_ctr_t draw(RandomKey key, uint64_t major, uint32_t middle, uint32_t minor) {
  return philox4x32_R(philox_rounds,
                      {{minor, middle, static_cast<uint32_t>(major), static_cast<uint32_t>(major >> 32)}},
                      {{static_cast<uint32_t>(key.bits), static_cast<uint32_t>(key.bits >> 32)}});
}

/// Uniform on the open interval (0, 1).
KERNEL_FUNCTION float to_unit(uint32_t bits) {
  return (static_cast<float>(static_cast<int32_t>(bits >> 9)) + 0.5F) * 0x1p-23F;
}

}  // namespace megatrain
