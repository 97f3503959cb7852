#include "app/output/chart.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <tuple>

namespace megatrain {
namespace {

// Pixels. The plot's edges are within one chart's panel.
constexpr int panel_width = 520, panel_height = 380;
constexpr double left = 72, right = 496, top = 68, bottom = 326;
constexpr double letter_width = 7, legend_y = 50;

constexpr std::array colors{"#0072b2", "#d55e00", "#777777", "#009e73", "#cc79a7", "#e69f00"};  // for any color vision

std::string escaped(std::string_view text) {
  std::string safe;
  for (const char c : text) {
    const bool is_markup = c == '&' || c == '<' || c == '>';
    const bool is_control = static_cast<unsigned char>(c) < ' ';  // XML has no way to write most of them
    safe += is_markup ? fmt::format("&#{};", static_cast<int>(c)) : std::string(1, is_control ? ' ' : c);
  }
  return safe;
}

std::string text_at(double x, double y, std::string_view text, std::string_view attributes = "") {
  return fmt::format("<text x='{:.1f}' y='{:.1f}' {}>{}</text>\n", x, y, attributes, escaped(text));
}

std::string tick_label(double value) {
  for (const auto& [unit, from, suffix] :
       {std::tuple{1e12, 1e12, "T"}, {1e9, 1e9, "G"}, {1e6, 1e6, "M"}, {1e3, 1e4, "k"}}) {
    if (std::abs(value) >= from) return fmt::format("{:g}{}", value / unit, suffix);
  }
  return fmt::format("{:g}", value);
}

/// Multiples of 1, 2 or 5 times a power of ten, from `low` or below to `high` or above.
std::vector<double> linear_ticks(double low, double high) {
  const double least = (high - low) / 7;
  const double power = std::pow(10, std::floor(std::log10(least)));
  const double step = power * (least <= power ? 1 : least <= 2 * power ? 2 : least <= 5 * power ? 5 : 10);
  std::vector<double> ticks;
  for (int64_t i = std::llround(std::floor(low / step)); ticks.empty() || ticks.back() < high - step * 1e-9; ++i)
    ticks.push_back(static_cast<double>(i) * step);
  return ticks;
}

std::vector<double> logarithmic_ticks(double low, double high) {
  if (high < 4 * low && linear_ticks(low, high).front() > 0) return linear_ticks(low, high);
  const std::vector<double> factors = high < 1000 * low ? std::vector<double>{1, 2, 5} : std::vector<double>{1};
  std::vector<double> ticks;
  for (auto exponent = static_cast<int>(std::floor(std::log10(low)));; ++exponent) {
    for (const double factor : factors) {
      const double tick = factor * std::pow(10, exponent);
      if (tick <= low) ticks.clear();
      ticks.push_back(tick);
      if (tick >= high) return ticks;
    }
  }
}

/// Takes one axis's values to the pixels from `start` to `end`.
class Ruler {
 public:
  Ruler(const Chart& chart, const Chart::Axis& axis, double Chart::Point::*coordinate, double start, double end)
      : is_logarithmic_(axis.scale == Chart::Scale::logarithmic), start_(start), end_(end), ticks_(axis.ticks) {
    std::erase_if(ticks_, [&](double tick) { return !shows(tick); });
    std::vector<double> values = ticks_;
    if (axis.scale == Chart::Scale::from_zero) values.push_back(0);
    for (const Chart::Series& series : chart.series) {
      for (const Chart::Point& point : series.points) {
        if (shows(point.*coordinate)) values.push_back(point.*coordinate);
      }
    }
    if (values.empty()) values.push_back(1);
    auto [low, high] = std::ranges::minmax(values);
    if (high - low <= 1e-9 * std::abs(high)) {
      high += low == 0 ? 1 : std::abs(low);
      low -= std::abs(low) / 2;
    }
    if (ticks_.empty()) ticks_ = is_logarithmic_ ? logarithmic_ticks(low, high) : linear_ticks(low, high);
    low_ = warped(std::min(low, ticks_.front()));
    high_ = warped(std::max(high, ticks_.back()));
  }

  bool shows(double value) const { return std::isfinite(value) && (!is_logarithmic_ || value > 0); }
  double pixel(double value) const { return std::lerp(start_, end_, (warped(value) - low_) / (high_ - low_)); }

  /// Those that are `gap` pixels apart, from the highest down.
  std::vector<double> ticks(double gap) const {
    std::vector<double> kept;
    for (auto tick = ticks_.rbegin(); tick != ticks_.rend(); ++tick) {
      if (kept.empty() || std::abs(pixel(*tick) - pixel(kept.back())) >= gap) kept.push_back(*tick);
    }
    return kept;
  }

 private:
  double warped(double value) const { return is_logarithmic_ ? std::log(value) : value; }

  bool is_logarithmic_;
  double start_, end_;
  std::vector<double> ticks_;
  double low_ = 0, high_ = 0;
};

std::string draw_axes(const Chart& chart, const Ruler& x, const Ruler& y) {
  std::string grid, labels;
  for (const double tick : x.ticks(5 * letter_width)) {
    grid += fmt::format("M{:.1f} {}V{}", x.pixel(tick), top, bottom);
    labels += text_at(x.pixel(tick), bottom + 18, tick_label(tick), "text-anchor='middle'");
  }
  for (const double tick : y.ticks(16)) {
    grid += fmt::format("M{} {:.1f}H{}", left, y.pixel(tick), right);
    labels += text_at(left - 8, y.pixel(tick) + 4, tick_label(tick), "text-anchor='end'");
  }
  return fmt::format("<path d='{}' stroke='#e4e4e4'/>\n<path d='M{} {}V{}H{}' stroke='#555555' fill='none'/>\n", grid,
                     left, top, bottom, right) +
         labels + text_at(left, 26, chart.title, "font-size='14' font-weight='bold'") +
         text_at((left + right) / 2, bottom + 40, chart.x.label, "text-anchor='middle'") +
         text_at(-(top + bottom) / 2, 18, chart.y.label, "text-anchor='middle' transform='rotate(-90)'");
}

std::string draw_line(std::span<const Chart::Point> pixels, Chart::Line line, const char* color) {
  std::string points, marks;
  for (const auto& [x, y] : pixels) {
    points += fmt::format("{}{:.1f},{:.1f}", points.empty() ? "" : " ", x, y);
    if (line == Chart::Line::marked || pixels.size() == 1)
      marks += fmt::format("<circle cx='{:.1f}' cy='{:.1f}' r='3.5' fill='{}'/>\n", x, y, color);
  }
  const char* dashes = line == Chart::Line::dashed ? "7 4" : line == Chart::Line::dotted ? "2 3" : "none";
  return fmt::format("<polyline points='{}' fill='none' stroke='{}' stroke-width='2' stroke-dasharray='{}'/>\n{}",
                     points, color, dashes, marks);
}

std::string draw(const Chart& chart) {
  const Ruler x(chart, chart.x, &Chart::Point::x, left, right), y(chart, chart.y, &Chart::Point::y, bottom, top);
  std::string lines, legend;
  double key = left;
  for (size_t i = 0; i < chart.series.size(); ++i) {
    const auto& [name, points, line] = chart.series[i];
    const char* color = colors[i % colors.size()];
    std::vector<Chart::Point> pixels;
    for (const Chart::Point& point : points) {
      if (x.shows(point.x) && y.shows(point.y)) pixels.push_back({x.pixel(point.x), y.pixel(point.y)});
    }
    lines += fmt::format("<g><title>{}</title>\n{}</g>\n", escaped(name), draw_line(pixels, line, color));
    legend += draw_line(std::array{Chart::Point{key, legend_y - 4}, Chart::Point{key + 20, legend_y - 4}}, line, color);
    legend += text_at(key + 28, legend_y, name);
    key += 42 + letter_width * static_cast<double>(name.size());
  }
  return draw_axes(chart, x, y) + lines + legend;
}

}  // namespace

std::string render_svg(std::span<const Chart> charts) {
  std::string svg = fmt::format(
      "<svg xmlns='http://www.w3.org/2000/svg' width='{0}' height='{1}' viewBox='0 0 {0} {1}' font-family='sans-serif' "
      "font-size='12' fill='#222222'>\n<rect width='{0}' height='{1}' fill='white'/>\n",
      panel_width * charts.size(), panel_height);
  for (size_t i = 0; i < charts.size(); ++i)
    svg += fmt::format("<g transform='translate({} 0)'>\n{}</g>\n", panel_width * i, draw(charts[i]));
  return svg + "</svg>\n";
}

}  // namespace megatrain
