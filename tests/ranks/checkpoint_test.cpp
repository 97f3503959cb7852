#include "io/checkpoint/checkpoint.hpp"

#include <cstring>
#include <fstream>

#include "io/checkpoint/save.hpp"
#include "io/hdf5.hpp"
#include "tests/support/bench.hpp"
#include "tests/support/temporary_folder.hpp"

namespace megatrain::test {
namespace {

/// This rank's elements of one logical matrix.
class Share : Immovable {
 public:
  Share(Backend& backend, int64_t rows, int64_t cols, Range elements)
      : slice_{{"matrix", rows, cols}, {{0, rows}, {0, cols}}},
        memory_(backend, DType::fp32, 1, elements.count),
        shard_{&slice_, elements, *memory_, {}, {}} {}

  const Tensor& data() const { return *memory_; }
  std::vector<StateTensor> state() const { return {{"model/matrix", &shard_, *memory_}}; }

 private:
  Slice slice_;
  Buffer memory_;
  Shard shard_;
};

class Checkpoints {
 public:
  static constexpr int64_t rows = 11, cols = 7;
  static constexpr Range all{0, rows* cols};

  /// Each element is its own index and a half.
  static Matrix values_of(Range elements) {
    return Matrix::of(1, elements.count,
                      [&](int64_t, int64_t i) { return static_cast<double>(elements.first + i) + 0.5; });
  }
  Range even_share() const { return all.part(world.rank(), world.size()); }
  Range only_on(int rank, Range elements) const { return world.rank() == rank ? elements : Range{}; }

  void save(Bench& bench, Range elements, const RunState& state = {}) const {
    const Share share(bench.backend(), rows, cols, elements);
    bench.set(share.data(), values_of(elements));
    save_checkpoint(world, {path}, state, Snapshot(bench.backend(), share.state(), Snapshot::Kind::in_place));
  }
  Matrix load(Bench& bench, Range elements) const {
    const Share share(bench.backend(), rows, cols, elements);
    load_tensors(world, path, bench.backend(), share.state());
    return bench.get(share.data());
  }

  Group world = Group::world();
  TemporaryFolder folder{world};
  fs::path path = folder / "checkpoint.h5";
};

TEST_CASE_METHOD(Checkpoints, "Ranks with nothing to write or read join in, and any layout reads the result") {
  Bench bench(GENERATE(from_range(host_devices())), DType::fp32);
  const std::vector<Range> layouts{even_share(), only_on(0, all), only_on(world.size() - 1, all)};
  for (const Range written : layouts) {
    save(bench, written);
    CHECK_NOTHROW(verify_checkpoint(world, path));
    for (const Range read : layouts) check_equal(load(bench, read), values_of(read));
  }
}

TEST_CASE_METHOD(Checkpoints, "When ranks pass different run states, the checkpoint has rank 0's") {
  Bench bench(cpu, DType::fp32);
  RunState state;
  state.step = 7 + world.rank();
  state.config = "dir = " + std::string(1 + 5000 * static_cast<size_t>(world.rank()), 'x');
  state.tokenizer = world.is_root() ? "esm" : "";
  state.batch_sizes.assign(1 + world.rank(), {1, 0, 16});
  save(bench, even_share(), state);

  const RunState read = read_run_state(world, path);
  CHECK(read.step == 7);
  CHECK(read.config == "dir = x");
  CHECK(read.tokenizer == "esm");
  CHECK(read.batch_sizes.size() == 1);
  check_equal(load(bench, even_share()), values_of(even_share()));
}

TEST_CASE_METHOD(Checkpoints, "One changed bit in one rank's share is reported on all ranks") {
  Bench bench(cpu, DType::fp32);
  save(bench, even_share());
  world.on_root([&] {
    const auto start = static_cast<int64_t>(H5Dget_offset(hdf5::open_dataset(hdf5::open_file(path), "model/matrix")));
    std::fstream file(path, std::ios::in | std::ios::out | std::ios::binary);
    file.seekp(start + (all.count - 1) * size_of(DType::fp32)).put(1);
  });
  CHECK_THROWS_AS(load(bench, even_share()), DamagedCheckpoint);
  CHECK_THROWS_AS(verify_checkpoint(world, path), DamagedCheckpoint);
}

TEST_CASE_METHOD(Checkpoints, "A share of over 2 GiB is written by one rank and read by another", "[large]") {
  constexpr int64_t width = 32771, height = 16385;
  static_assert(width * height * size_of(DType::fp32) > int64_t{1} << 31);
  const auto backend = cpu.make();
  // Each row is a different window on one ramp.
  const std::vector<double> ramp = values_of({0, width + height}).values;
  const std::vector<float> source(ramp.begin(), ramp.end());
  const auto row_of = [&](const Share& share, int64_t row) { return share.data().elements({row * width, width}); };
  {
    const Share share(*backend, height, width, only_on(0, {0, width * height}));
    for (int64_t row = 0; row < share.data().cols / width; ++row) {
      backend->copy(&source[row], row_of(share, row).data, row_of(share, row).bytes());
    }
    save_checkpoint(world, {path}, {}, Snapshot(*backend, share.state(), Snapshot::Kind::in_place));
  }
  const Share share(*backend, height, width, only_on(world.size() - 1, {0, width * height}));
  load_tensors(world, path, *backend, share.state());
  int64_t wrong_rows = 0;
  std::vector<float> read(width);
  for (int64_t row = 0; row < share.data().cols / width; ++row) {
    backend->copy(row_of(share, row).data, read.data(), row_of(share, row).bytes());
    backend->synchronize();
    wrong_rows += std::memcmp(read.data(), &source[row], read.size() * sizeof(float)) == 0 ? 0 : 1;
  }
  CHECK(wrong_rows == 0);
}

}  // namespace
}  // namespace megatrain::test
