#include "io/corpus/convert/hash_order.hpp"

#include <numeric>
#include <random>

#include "tests/support/catch.hpp"
#include "tests/support/temporary_folder.hpp"

namespace megatrain::test {
namespace {

TEST_CASE("Sorting hashes through a file equals a stable sort, with more repeats than fit in memory") {
  const int64_t count = GENERATE(1, 2, 1000);
  const int64_t batch = GENERATE(7, 64, 1 << 20);
  CAPTURE(count, batch);
  std::mt19937_64 random(count);
  std::vector<uint64_t> hashes(count);
  for (uint64_t& hash : hashes) hash = std::array<uint64_t, 4>{0, ~uint64_t{0}, random(), random()}.at(random() % 4);
  std::vector<int64_t> expected(count), order(count);
  std::iota(expected.begin(), expected.end(), 0);
  std::ranges::stable_sort(expected, {}, [&](int64_t number) { return hashes[number]; });

  const Group world = Group::world();
  const TemporaryFolder folder(world);
  const fs::path path = folder / "hashes";
  const std::string before = "head" + std::string(reinterpret_cast<const char*>(hashes.data()), 8 * count) + "tail";
  world.on_root([&] { replace_file(path, before); });
  replace_hashes_with_order(world, path, 4, count, batch);
  Descriptor(path).read(4, std::span(order));
  CHECK(order == expected);
  const std::string after = read_text_file(path, std::ssize(before));
  CHECK((after.starts_with("head") && after.ends_with("tail")));
}

}  // namespace
}  // namespace megatrain::test
