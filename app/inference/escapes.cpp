#include "app/inference/escapes.hpp"

#include <algorithm>
#include <array>
#include <span>

namespace megatrain {
namespace {

struct Escape {
  std::string_view from, to;
};

constexpr std::array line_escapes{
    Escape{"\\", "\\\\"},        Escape{"\n", "\\n"},         Escape{"\r", "\\r"},
    Escape{"\v", "\\u000b"},     Escape{"\f", "\\u000c"},     Escape{"\x1c", "\\u001c"},
    Escape{"\x1d", "\\u001d"},   Escape{"\x1e", "\\u001e"},   Escape{"\u0085", "\\u0085"},
    Escape{"\u2028", "\\u2028"}, Escape{"\u2029", "\\u2029"}, Escape{{"\0", 1}, "\\u0000"}};

std::string escaped(std::string_view text, std::span<const Escape> escapes) {
  std::string result;
  while (!text.empty()) {
    const auto found =
        std::ranges::find_if(escapes, [&](const Escape& escape) { return text.starts_with(escape.from); });
    const Escape next = found == escapes.end() ? Escape{text.substr(0, 1), text.substr(0, 1)} : *found;
    result += next.to;
    text.remove_prefix(next.from.size());
  }
  return result;
}

}  // namespace

std::string as_one_line(std::string_view text) { return escaped(text, line_escapes); }

std::string as_one_field(std::string_view text) {
  const std::string field = escaped(as_one_line(text), std::array{Escape{"\t", "\\t"}});
  return field.starts_with('"') ? '"' + escaped(field, std::array{Escape{"\"", "\"\""}}) + '"' : field;
}

}  // namespace megatrain
