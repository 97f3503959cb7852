#pragma once

#include <fmt/ranges.h>

#include "app/config/config.hpp"

namespace megatrain {

/// Collects a line for each broken rule that joins several keys.
class Rules {
 public:
  Rules(const Config& config, std::vector<std::string>& errors) : config_(config), errors_(errors) {}

  /// Unless `holds`, reports the message at the line of `key`.
  template <class... Args>
  void require(bool holds, const std::string& key, fmt::format_string<Args...> message, Args&&... args) {
    if (!holds) errors_.push_back(config_.where(key) + ": " + fmt::format(message, std::forward<Args>(args)...));
  }

  /// Whether the value given for `key` was refused, so that it holds its default.
  bool was_refused(const std::string& key) const {
    const std::string start = fmt::format("{}: {} = ", config_.where(key), key);
    return std::ranges::any_of(errors_, [&](const std::string& error) { return error.starts_with(start); });
  }

 private:
  const Config& config_;
  std::vector<std::string>& errors_;
};

/// Those of 1 to `most` that pass, as "1, 2 or 4".
template <class Test>
std::string those_that(int64_t most, const Test& passes) {
  std::vector<int64_t> numbers;
  for (int64_t n = 1; n <= most; ++n) {
    if (passes(n)) numbers.push_back(n);
  }
  if (numbers.size() < 2) return fmt::to_string(fmt::join(numbers, ""));
  return fmt::format("{} or {}", fmt::join(numbers.begin(), numbers.end() - 1, ", "), numbers.back());
}

}  // namespace megatrain
