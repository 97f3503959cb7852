#pragma once

#include <span>

#include "parallel/mpi/group.hpp"

namespace megatrain {

/// This rank's consecutive items, when the ranks get about equal costs. Each cost is at least 1.
template <class Item, class Cost>
std::span<Item> own_share(const Group& group, std::span<Item> items, const Cost& cost) {
  int64_t total = 0;
  for (const Item& item : items) total += cost(item);
  const Range own = Range{0, total}.part(group.rank(), group.size());
  size_t first = 0, end = 0;
  int64_t before = 0;
  for (const Item& item : items) {
    const int64_t middle = before + (cost(item) - 1) / 2;
    first += middle < own.first ? 1 : 0;
    end += middle < own.end() ? 1 : 0;
    before += cost(item);
  }
  return items.subspan(first, end - first);
}

}  // namespace megatrain
