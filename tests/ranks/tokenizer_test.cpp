#include "io/tokenizer/tokenizer.hpp"

#include "io/hdf5.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/temporary_folder.hpp"

namespace megatrain::test {
namespace {

TEST_CASE("tokenizer: every rank gets what rank 0 reads, and megabytes of it survive in an attribute") {
  const Group world = Group::world();
  const TemporaryFolder folder(world);
  constexpr int words = 40'000;
  const auto word = [](int i) { return fmt::format("\"é\\{:0100}", i); };
  world.on_root([&] {
    std::string lines;
    for (int i = 0; i < words; ++i) lines += word(i) + " 1\n";
    replace_file(folder / "dict.txt", lines);
  });
  const std::string description =
      load_tokenizer(world, {world.is_root() ? folder / "dict.txt" : "unread"})->description();
  REQUIRE(description.size() > 4'000'000);
  hdf5::write_attribute(hdf5::create_file(folder / "state.h5", &world), "tokenizer", description);
  const auto carried = hdf5::read_attribute<std::string>(hdf5::open_file(folder / "state.h5", &world), "tokenizer");
  CHECK(tokenizer_from_description(carried, "state.h5")->encode(word(words - 1)) == std::vector{words + 3});
  CHECK_THROWS_AS(load_tokenizer(world, {folder / "missing"}), InputError);
}

}  // namespace
}  // namespace megatrain::test
