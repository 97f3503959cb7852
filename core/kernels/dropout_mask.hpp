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

#ifdef AVX512_PACKS
  /// `draw`, 8 at a time with each word in a 64-bit lane. Compilers pack the words tightly, and then spend most of
  /// each round on shuffles.
  KERNEL_FUNCTION void fill(uint32_t block) {
    block_ = block;
    const auto all = [](uint64_t word) { return _mm512_set1_epi32(static_cast<int>(word)); };
    for (uint32_t first = 0; first < draws; first += 8) {
      __m512i a = all(block * draws + first) | _mm512_setr_epi64(0, 4, 1, 5, 2, 6, 3, 7);  // in order once unpacked
      __m512i b = all(position_), c = all(major_), d = all(major_ >> 32);
      for (uint32_t round = 0; round < philox_rounds; ++round) {
        const __m512i of_a = _mm512_mul_epu32(a, all(PHILOX_M4x32_0)), of_c = _mm512_mul_epu32(c, all(PHILOX_M4x32_1));
        a = _mm512_srli_epi64(of_c, 32) ^ b ^ all(key_.bits + round * PHILOX_W32_0);
        c = _mm512_srli_epi64(of_a, 32) ^ d ^ all((key_.bits >> 32) + round * PHILOX_W32_1);
        b = of_c;
        d = of_a;
      }
      const __m512i ab = _mm512_mask_shuffle_epi32(a, 0xaaaa, b, _MM_PERM_CCAA);
      const __m512i cd = _mm512_mask_shuffle_epi32(c, 0xaaaa, d, _MM_PERM_CCAA);
      const __m512i threshold = _mm512_set1_epi16(static_cast<int16_t>(threshold_));
      const uint32_t kept[] = {_mm512_cmpge_epu16_mask(_mm512_unpacklo_epi64(ab, cd), threshold),
                               _mm512_cmpge_epu16_mask(_mm512_unpackhi_epi64(ab, cd), threshold)};
      std::memcpy(kept_ + first, kept, sizeof kept);
    }
  }
#else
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
#endif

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
