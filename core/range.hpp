#pragma once

#include <algorithm>
#include <cstdint>

namespace megatrain {

using std::int32_t;
using std::int64_t;
using std::uint16_t;
using std::uint32_t;
using std::uint64_t;
using std::uint8_t;

constexpr int64_t ceil_div(int64_t n, int64_t divisor) { return (n + divisor - 1) / divisor; }
constexpr int64_t round_up(int64_t n, int64_t multiple) { return ceil_div(n, multiple) * multiple; }

/// The indices [first, first + count).
struct Range {
  int64_t first = 0;
  int64_t count = 0;

  constexpr int64_t end() const { return first + count; }

  /// Part `index` of `parts` consecutive ones whose sizes differ by at most one.
  constexpr Range part(int64_t index, int64_t parts) const {
    const int64_t size = count / parts;
    const int64_t longer = count % parts;
    return {first + index * size + std::min(index, longer), size + (index < longer ? 1 : 0)};
  }

  /// Chunk `index` of those of `size` indices. The last is shorter, and any after it are empty.
  constexpr Range chunk(int64_t index, int64_t size) const { return overlap({first + index * size, size}); }

  /// What is shared with `other`. An empty result still lies within this range.
  constexpr Range overlap(Range other) const {
    const int64_t begin = std::clamp(other.first, first, end());
    return {begin, std::clamp(other.end(), begin, end()) - begin};
  }

  bool operator==(const Range&) const = default;
};

/// Rounds a row count up by at most a 16th, to one of 16 sizes an octave. Each size costs a GEMM plan.
constexpr int64_t round_rows(int64_t rows) {
  int64_t granule = 16;
  while (granule * 32 < rows) granule *= 2;
  return round_up(std::max<int64_t>(rows, 1), granule);
}

}  // namespace megatrain
