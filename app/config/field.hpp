#pragma once

#include <fmt/ranges.h>
#include <toml++/toml.h>

#include <functional>

#include "app/config/config.hpp"

// The types that a key can have. Each ties a member of Config to its TOML form.
namespace megatrain {

struct Field {
  std::string accepts;  ///< completes "it must be ..."
  /// Gives false if the value is not acceptable. A relative path starts from `base`.
  std::function<bool(const toml::node& value, const fs::path& base)> read;
  /// The value as TOML, or nothing if it is not set.
  std::function<std::string()> write;
  bool is_text = false;       ///< on the command line it is a string, whatever it looks like
  bool takes_tables = false;  ///< or a list or table, where it is one
};

/// The numbers from `low` to `high`, each of which is included unless it is open.
struct Interval {
  double low = 0;
  double high = std::numeric_limits<double>::infinity();
  bool open_low = false;
  bool open_high = false;

  bool contains(double x) const { return (open_low ? x > low : x >= low) && (open_high ? x < high : x <= high); }
  std::string describe() const;
};

constexpr Interval positive{.open_low = true};
constexpr Interval below_one{.high = 1, .open_high = true};

std::string lower_case(std::string_view text);
std::string toml_text(const toml::node& value);
std::string toml_string(std::string_view text);

/// A member below `low`, or outside the interval, counts as not set.
Field integer(int64_t& member, int64_t low, int64_t high = int64_t{1} << 40);
Field real(double& member, Interval interval);
Field real_pair(std::array<double, 2>& member, Interval interval);
Field boolean(bool& member);
Field path(fs::path& member);
Field steps_or_percent(StepsOr& member);
Field steps_or_time(StepsOr& member);

/// One of some names, in any letter case.
template <class T>
Field choice(T& member, const std::vector<std::pair<std::string_view, T>>& choices) {
  std::vector<std::string> names;
  names.reserve(choices.size());
  for (const auto& [name, value] : choices) names.push_back(toml_string(name));
  return {fmt::format("{}{}", names.size() > 1 ? "one of " : "", fmt::join(names, ", ")),
          [&member, choices](const toml::node& node, const fs::path&) {
            const auto found = std::ranges::find(choices, lower_case(node.value_or(std::string_view())),
                                                 &std::pair<std::string_view, T>::first);
            if (found != choices.end()) member = found->second;
            return found != choices.end();
          },
          [&member, choices] {
            const auto found = std::ranges::find(choices, member, &std::pair<std::string_view, T>::second);
            return found == choices.end() ? "" : toml_string(found->first);
          },
          true};
}

Field name_among(std::string& member, const std::vector<std::string_view>& names);

}  // namespace megatrain
