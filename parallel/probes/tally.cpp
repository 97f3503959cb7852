#include "parallel/probes/tally.hpp"

#include <limits>

namespace megatrain {

Tally tally(const Group& group, std::string text, const std::string& name) {
  Tally result;
  while (result.kinds.size() < Tally::most_kinds) {
    const std::string kind = group.first_nonempty(text);
    if (kind.empty()) return result;
    const bool is_mine = kind == text;
    const int64_t count = group.all_reduce(is_mine ? 1 : 0);
    result.kinds.push_back({kind, count, group.first_nonempty(is_mine ? name : "")});
    if (is_mine) text.clear();
  }
  result.others = group.all_reduce(text.empty() ? 0 : 1);
  return result;
}

Spread spread(const Group& group, std::optional<int64_t> value, const std::string& name) {
  using Limits = std::numeric_limits<int64_t>;
  Spread result;
  result.count = group.all_reduce(value ? 1 : 0);
  if (result.count == 0) return result;
  result.least = group.all_reduce(value.value_or(Limits::max()), Reduce::min);
  result.mean = group.all_reduce(value.value_or(0)) / result.count;
  result.least_at = group.first_nonempty(value == result.least ? name : "");
  return result;
}

}  // namespace megatrain
