#pragma once

#include <limits>
#include <span>
#include <vector>

#include "core/range.hpp"

namespace megatrain {

/// Two tokens that become one.
struct Merge {
  int32_t left, right, result;
};

/// A BPE's merges, in the order in which they apply.
class MergeTable {
 public:
  static constexpr uint32_t none = std::numeric_limits<uint32_t>::max();

  explicit MergeTable(std::vector<Merge> merges = {});
  std::span<const Merge> merges() const { return merges_; }
  /// The pair's last place in `merges()`, or `none`.
  uint32_t rank(int32_t left, int32_t right) const { return slots_[slot_of(left, right)].rank; }

 private:
  struct Slot {
    int32_t left = 0, right = 0;
    uint32_t rank = none;
  };
  size_t slot_of(int32_t left, int32_t right) const;

  std::vector<Merge> merges_;
  std::vector<Slot> slots_;
};

/// One thread's room for merging.
class Merger {
 public:
  explicit Merger(const MergeTable& table) : table_(table) {}
  /// Merges the pair of lowest rank, the leftmost first, until none is left. It takes n log n steps.
  void merge(std::vector<int32_t>& symbols);

 private:
  struct Link {
    int32_t previous, next;
    uint32_t rank;  ///< of this symbol with the next
  };

  const MergeTable& table_;
  std::vector<Link> links_;
  std::vector<uint64_t> heap_;  ///< rank, then position. Entries may be stale.
};

}  // namespace megatrain
