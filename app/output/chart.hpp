#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

namespace megatrain {

/// A line chart. Points that are not finite, or not positive on a logarithmic axis, are left out.
struct Chart {
  enum class Scale : uint8_t { linear, from_zero, logarithmic };
  enum class Line : uint8_t { solid, marked, dashed, dotted };

  struct Axis {
    std::string label;
    Scale scale = Scale::linear;
    std::vector<double> ticks{};  ///< rising; round numbers if empty
  };
  struct Point {
    double x, y;
  };
  struct Series {
    std::string name;
    std::vector<Point> points{};
    Line line = Line::marked;
  };

  std::string title;
  Axis x, y;
  std::vector<Series> series{};  ///< the later lie on top
};

/// An SVG document with the charts side by side. Their texts are UTF-8.
std::string render_svg(std::span<const Chart> charts);

}  // namespace megatrain
