#include "core/model/parameters.hpp"

#include "tests/support/catch.hpp"

namespace megatrain::test {
namespace {

TEST_CASE("At most three rectangles cover any range of a rectangle's elements, in order") {
  const Rectangle whole{{2, 4}, {3, GENERATE(1, 5)}};
  const int64_t width = whole.cols.count;
  for (int64_t first = 0; first <= whole.size(); ++first) {
    for (int64_t end = first; end <= whole.size(); ++end) {
      std::vector<std::pair<int64_t, int64_t>> expected, covered;
      for (int64_t i = first; i < end; ++i) expected.emplace_back(2 + i / width, 3 + i % width);
      const std::vector<Rectangle> boxes = whole.cover({first, end - first});
      for (const auto& [rows, cols] : boxes) {
        for (int64_t i = 0; i < rows.count * cols.count; ++i)
          covered.emplace_back(rows.first + i / cols.count, cols.first + i % cols.count);
      }
      CAPTURE(first, end);
      CHECK(boxes.size() <= 3);
      CHECK(covered == expected);
    }
  }
}

}  // namespace
}  // namespace megatrain::test
