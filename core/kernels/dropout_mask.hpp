#pragma once

#include "core/backend/operations.hpp"
#include "core/kernels/row.hpp"

namespace megatrain::KERNEL_NAMESPACE {

/// Dropout along one row. Column c takes 16 bits of draw c / 8, so the result does not depend on the pack size.
/// A CPU makes 16 draws at once, in vector registers, and keeps one bit a column.
class DropoutMask {
 public:
  /// `plane` tells apart rows with the same sample and position: the attention head.
  KERNEL_FUNCTION DropoutMask(const Dropout& dropout, int64_t sample, int position, int plane = 0)
      : key_(dropout.key),
        major_(static_cast<uint64_t>(sample) ^ static_cast<uint64_t>(plane) << 48),
        position_(static_cast<uint32_t>(position)),
        threshold_(static_cast<uint32_t>(dropout.rate * 65536.0F)),
        scale_(65536.0F / static_cast<float>(65536 - threshold_)) {}

  /// Zero where the pack that starts at `column`, a multiple of the pack size, is dropped, and the scale elsewhere.
  KERNEL_FUNCTION Pack factors(int column) {
    const auto at = static_cast<uint32_t>(column);
    if (at / block_columns != block_) fill(at / block_columns);
    const uint8_t* bytes = kept_ + at % block_columns / 8;
    const uint32_t bits = pack_size > 8 ? bytes[0] | bytes[1] << 8 : bytes[0] >> at % 8;
    return where_set(bits, Pack(scale_), Pack(0.0F));
  }

 private:
  static constexpr uint32_t draws = RowThreads::count == 1 ? 16 : 1;
  static constexpr uint32_t block_columns = 8 * draws;

  KERNEL_FUNCTION void fill(uint32_t block) {
    block_ = block;
    uint32_t kept[draws];
    for (uint32_t i = 0; i < draws; ++i) {
      const auto random = draw(key_, major_, position_, block * draws + i);
      kept[i] =
          two_bits(random.v[0]) | two_bits(random.v[1]) << 2 | two_bits(random.v[2]) << 4 | two_bits(random.v[3]) << 6;
    }
    for (uint32_t i = 0; i < draws; ++i) kept_[i] = static_cast<uint8_t>(kept[i]);
  }

  KERNEL_FUNCTION uint32_t two_bits(uint32_t word) const {
    return ((word & 0xffffU) >= threshold_ ? 1U : 0U) | ((word >> 16) >= threshold_ ? 2U : 0U);
  }

  RandomKey key_;
  uint64_t major_;
  uint32_t position_;
  uint32_t threshold_;
  float scale_;
  uint32_t block_ = ~0U;
  uint8_t kept_[draws] = {};
};

/// Stands in for a DropoutMask where the rate is zero, at no cost.
struct NoDropout {
  KERNEL_FUNCTION static Pack factors(int /*column*/) { return Pack(1.0F); }
};

/// Calls `body` with the row's mask.
template <class Body>
KERNEL_FUNCTION void with_mask(const Dropout& dropout, int64_t sample, int position, int plane, const Body& body) {
  if (dropout.rate > 0) {
    body(DropoutMask(dropout, sample, position, plane));
  } else {
    body(NoDropout{});
  }
}

}  // namespace megatrain::KERNEL_NAMESPACE
