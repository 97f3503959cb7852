#pragma once

#include "core/half.hpp"
#include "core/philox.hpp"

namespace megatrain {

/// The columns [first, first + count) of a row, which one pack holds. Only a row's last pack may be short.
struct Lanes {
  int first;
  int count;
  bool whole = false;  ///< known to be a full pack on a 16-byte boundary, in every row that is read or written at it

  /// Those of them that come before column `end`; there may be none.
  KERNEL_FUNCTION Lanes before(int end) const {
    return {first, end <= first ? 0 : end - first < count ? end - first : count};
  }
};

}  // namespace megatrain
