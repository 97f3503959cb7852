#include "app/config/field.hpp"

#include <charconv>
#include <cmath>
#include <sstream>

namespace megatrain {
namespace {

std::optional<double> number_in(const toml::node& node, Interval interval) {
  const auto value = node.is_number() ? node.value<double>() : std::nullopt;
  return value && std::isfinite(*value) && interval.contains(*value) ? value : std::nullopt;
}

std::string toml_real(double value) {
  const std::string text = fmt::format("{}", value);
  return text.find_first_of(".en") == std::string::npos ? text + ".0" : text;
}

/// A count of steps, or a string such as "2%" or "1h30m": numbers, each with one of `units`.
Field steps_or(StepsOr& member, int64_t fewest_steps, std::string accepts, const std::map<char, double>& units,
               Interval interval) {
  const auto parse = [units](std::string text) {
    std::erase(text, ' ');
    double total = text.empty() ? -1 : 0;
    for (const char* at = text.data(); *at != '\0';) {
      double number = 0;
      const auto [unit, error] = std::from_chars(at, std::as_const(text).data() + text.size(), number);
      if (error != std::errc() || number < 0 || !std::isfinite(number) || !units.contains(*unit)) return -1.0;
      total += number * units.at(*unit);
      at = unit + 1;
    }
    return total;
  };
  const char base_unit = std::ranges::find(units, 1.0, &std::pair<const char, double>::second)->first;
  return {std::move(accepts),
          [=, &member](const toml::node& node, const fs::path& base) {
            member = {};
            if (!node.is_string()) return integer(member.steps, fewest_steps).read(node, base);
            member.amount = parse(lower_case(node.value_or(std::string_view())));
            return interval.contains(member.amount);
          },
          [=, &member] {
            return member.amount > 0 ? fmt::format("\"{}{}\"", member.amount, base_unit) : std::to_string(member.steps);
          }};
}

}  // namespace

std::string Interval::describe() const {
  const auto shown = [](double limit) {
    if (limit > 1e12 && limit == std::exp2(std::logb(limit))) return fmt::format("2^{}", std::logb(limit));
    return limit >= 1000 ? fmt::to_string(fmt::group_digits(std::llround(limit))) : fmt::to_string(limit);
  };
  const std::string lower = fmt::format("{} {}", open_low ? "above" : "at least", shown(low));
  return std::isinf(high) ? lower : fmt::format("{} and {} {}", lower, open_high ? "below" : "at most", shown(high));
}

std::string lower_case(std::string_view text) {
  std::string result(text);
  for (char& letter : result) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  return result;
}

std::string toml_text(const toml::node& value) {
  if (value.is_floating_point()) return toml_real(value.value_or(0.0));  // toml++ would print all 17 digits
  std::ostringstream text;
  text << toml::toml_formatter(value, toml::format_flags::allow_unicode_strings);
  return text.str();
}

std::string toml_string(std::string_view text) { return toml_text(toml::value<std::string>(std::string(text))); }

Field integer(int64_t& member, int64_t low, int64_t high) {
  return {high >= int64_t{1} << 40 ? fmt::format("a whole number, at least {}", low)
                                   : fmt::format("a whole number from {} to {}", low, fmt::group_digits(high)),
          [=, &member](const toml::node& node, const fs::path&) {
            const auto value = node.is_number() ? node.value<int64_t>() : std::nullopt;  // 1e5 counts, and 1.5 does not
            if (!value || *value < low || *value > high) return false;
            member = *value;
            return true;
          },
          [=, &member] { return member < low ? "" : std::to_string(member); }};
}

Field real(double& member, Interval interval) {
  return {"a number, " + interval.describe(),
          [=, &member](const toml::node& node, const fs::path&) {
            const auto value = number_in(node, interval);
            member = value.value_or(member);
            return value.has_value();
          },
          [=, &member] { return interval.contains(member) ? toml_real(member) : ""; }};
}

Field real_pair(std::array<double, 2>& member, Interval interval) {
  return {"a list of two numbers, each " + interval.describe(),
          [=, &member](const toml::node& node, const fs::path& base) {
            const toml::array* list = node.as_array();
            return list != nullptr && list->size() == 2 && real(member[0], interval).read((*list)[0], base) &&
                   real(member[1], interval).read((*list)[1], base);
          },
          [&member] { return fmt::format("[{}, {}]", toml_real(member[0]), toml_real(member[1])); }};
}

Field boolean(bool& member) {
  return {"true or false",
          [&member](const toml::node& node, const fs::path&) {
            member = node.value_or(member);
            return node.is_boolean();
          },
          [&member] { return fmt::to_string(member); }};
}

Field path(fs::path& member) {
  return {"a path",
          [&member](const toml::node& node, const fs::path& base) {
            const auto text = node.value_or(std::string_view());
            if (text.empty()) return false;
            const char* home = std::getenv("HOME");
            const fs::path full =
                text.starts_with("~/") && home != nullptr ? fs::path(home) / text.substr(2) : base / text;
            // ".." after a symbolic link cannot be dropped by looking at the text alone.
            member = std::ranges::count(full, "..") > 0 ? full : full.lexically_normal();
            if (!member.has_filename()) member = member.parent_path();
            return true;
          },
          [&member] { return member.empty() ? "" : toml_string(member.string()); }, true};
}

Field steps_or_percent(StepsOr& member) {
  return steps_or(member, 0, "a count of steps, or a share of the run such as \"2%\"", {{'%', 1}}, {.high = 100});
}

Field steps_or_time(StepsOr& member) {
  return steps_or(member, 1, "a count of steps, or a time such as \"90s\", \"30m\" or \"1h30m\"",
                  {{'s', 1}, {'m', 60}, {'h', 3600}, {'d', 86400}}, positive);
}

Field name_among(std::string& member, const std::vector<std::string_view>& names) {
  std::vector<std::pair<std::string_view, std::string>> choices;
  choices.reserve(names.size());
  for (const std::string_view name : names) choices.emplace_back(name, name);
  return choice(member, choices);
}

}  // namespace megatrain
