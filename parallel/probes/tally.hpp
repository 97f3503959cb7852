#pragma once

#include <optional>

#include "parallel/mpi/group.hpp"

// Summaries of one value a rank. Each is collective, gives all ranks the same result, and does not grow with their
// number.
namespace megatrain {

struct Tally {
  struct Kind {
    std::string text;
    int64_t count = 0;
    std::string first;  ///< the `name` of the lowest rank with this text
  };
  static constexpr size_t most_kinds = 3;

  std::vector<Kind> kinds;  ///< in the order of their lowest ranks
  int64_t others = 0;       ///< ranks with yet other texts
};

/// Ranks whose `text` is empty are not counted.
Tally tally(const Group& group, std::string text, const std::string& name);

struct Spread {
  int64_t count = 0;
  int64_t least = 0, mean = 0;
  std::string least_at;  ///< a `name`
};

Spread spread(const Group& group, std::optional<int64_t> value, const std::string& name);

}  // namespace megatrain
