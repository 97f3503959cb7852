#include "io/tokenizer/merges.hpp"

#include <bit>
#include <functional>

namespace megatrain {

MergeTable::MergeTable(std::vector<Merge> merges)
    : merges_(std::move(merges)), slots_(std::bit_ceil(2 * merges_.size() + 1)) {
  for (uint32_t rank = 0; rank < merges_.size(); ++rank) {
    const Merge& merge = merges_[rank];
    slots_[slot_of(merge.left, merge.right)] = {merge.left, merge.right, rank};
  }
}

size_t MergeTable::slot_of(int32_t left, int32_t right) const {
  for (size_t at = ((static_cast<uint64_t>(left) << 22 | right) * 0x9e3779b97f4a7c15) >> 36;; ++at) {
    at &= slots_.size() - 1;
    if (slots_[at].rank == none || (slots_[at].left == left && slots_[at].right == right)) return at;
  }
}

void Merger::merge(std::vector<int32_t>& symbols) {
  const auto count = static_cast<int32_t>(symbols.size());
  const bool use_heap = count > 24;  // searching a short word is faster
  const auto rate = [&](int32_t at) {
    Link& link = links_[at];
    link.rank = link.next < count ? table_.rank(symbols[at], symbols[link.next]) : MergeTable::none;
    if (!use_heap || link.rank == MergeTable::none) return;
    heap_.push_back(uint64_t{link.rank} << 32 | at);
    std::ranges::push_heap(heap_, std::greater());
  };
  const auto best = [&]() -> int32_t {
    while (!heap_.empty()) {
      std::ranges::pop_heap(heap_, std::greater());
      const uint64_t entry = heap_.back();
      heap_.pop_back();
      if (links_[entry & 0xffffffff].rank == entry >> 32) return static_cast<int32_t>(entry);
    }
    const auto lowest = std::ranges::min_element(links_, {}, &Link::rank);
    return lowest->rank == MergeTable::none ? -1 : static_cast<int32_t>(lowest - links_.begin());
  };

  if (count < 2) return;
  links_.resize(count);
  for (int32_t at = 0; at < count; ++at) {
    links_[at] = {at - 1, at + 1, MergeTable::none};
    rate(at);
  }
  for (int32_t at = best(); at >= 0; at = best()) {
    Link &link = links_[at], &taken = links_[link.next];
    symbols[at] = table_.merges()[link.rank].result;
    taken.rank = MergeTable::none;
    link.next = taken.next;
    if (link.next < count) links_[link.next].previous = at;
    rate(at);
    if (link.previous >= 0) rate(link.previous);
  }
  size_t kept = 0;
  for (int32_t at = 0; at < count; at = links_[at].next) symbols[kept++] = symbols[at];
  symbols.resize(kept);
}

}  // namespace megatrain
