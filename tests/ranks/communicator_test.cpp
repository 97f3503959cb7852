#include <array>

#include "parallel/mpi/mpi_communicator.hpp"
#include "parallel/process_grid.hpp"
#include "tests/support/bench.hpp"

namespace megatrain::test {
namespace {

/// A communicator on all ranks, for each device and type, with messages whole and in pieces.
/// Its values are small whole numbers, so sums are exact.
class Collectives {
 public:
  static constexpr int64_t each = 5;

  Bench bench{GENERATE(from_range(host_devices())), DType::fp32};
  DType dtype = GENERATE(DType::fp32, DType::bf16, DType::fp16, DType::fp64, DType::int64);
  Stream& stream = bench.backend();
  Group world = Group::world();
  std::unique_ptr<Communicator> ranks = make_mpi_communicator(world, GENERATE(3, 1 << 20));
  Range own{world.rank() * each, each};

  Matrix values_of(int64_t rank) const {
    return Matrix::of(1, each * world.size(), [&](int64_t, int64_t i) { return (i + 7 * rank) % 11 - 3; });
  }
  Matrix sums(Range range) const {
    return Matrix::of(1, range.count, [&](int64_t, int64_t i) {
      return sum(world.size(), [&](int64_t rank) { return values_of(rank)(0, range.first + i); });
    });
  }
  Tensor mine() { return bench.put(values_of(world.rank()), dtype); }
};

TEST_CASE_METHOD(Collectives, "Waiting for the last of many all-reduces finishes them all") {
  std::array<Tensor, 9> tensors;
  for (Tensor& tensor : tensors) tensor = mine();
  Ticket last;
  for (const Tensor& tensor : tensors) last = ranks->all_reduce(stream, tensor);
  ranks->poll();
  ranks->wait(stream, last);
  for (const Tensor& tensor : tensors) check_equal(bench.get(tensor), sums({0, tensor.cols}));
}

TEST_CASE_METHOD(Collectives, "Reduce-scatter leaves each rank the sum of its part, in place or apart") {
  const Tensor whole = mine();
  const Tensor part = GENERATE(true, false) ? whole.elements(own) : bench.put({1, each}, dtype);
  ranks->wait(stream, ranks->reduce_scatter(stream, whole, part));
  check_equal(bench.get(part), sums(own));
}

TEST_CASE_METHOD(Collectives, "All-gather joins the ranks' parts in order, in place or apart") {
  const Tensor source = mine();
  const Tensor whole = GENERATE(true, false) ? source : bench.put({1, source.cols}, dtype);
  ranks->wait(stream, ranks->all_gather(stream, source.elements(own), whole));
  check_equal(bench.get(whole),
              Matrix::of(1, whole.cols, [&](int64_t, int64_t i) { return values_of(i / each)(0, i); }));
}

TEST_CASE_METHOD(Collectives, "An exchange passes messages too large to buffer around a ring") {
  constexpr int64_t size = 40000;
  const int next = (world.rank() + 1) % world.size(), previous = (world.rank() + world.size() - 1) % world.size();
  const std::array sends{Message{bench.put(Matrix::filled(1, size, 1 + world.rank()), dtype), next}};
  const std::array receives{Message{bench.put({1, size}, dtype), previous}};
  ranks = make_mpi_communicator(world, 15000);
  ranks->wait(stream, ranks->exchange(stream, sends, receives));
  check_equal(bench.get(receives[0].data), Matrix::filled(1, size, 1 + previous));
}

TEST_CASE("An all-reduce is right for any count of ranks, with fewer elements than ranks or more than a message") {
  const Group world = Group::world();
  const auto backend = cpu.make();
  for (int count = 2; count <= world.size(); ++count) {
    const Group group = world.split(world.rank() < count ? 0 : 1);
    const int64_t ranks = group.size();
    for (const auto& [size, most] : {std::pair{2, 1}, {count + 1, 1}, {101, 7}, {400'003, 1 << 27}}) {
      std::vector<int64_t> values(size);
      for (int64_t i = 0; i < size; ++i) values[i] = (i + 1) << group.rank();
      const auto link = make_mpi_communicator(group, most);
      link->wait(*backend, link->all_reduce(*backend, {values.data(), DType::int64, 1, size}));
      int64_t wrong = 0;
      for (int64_t i = 0; i < size; ++i) wrong += values[i] == ((i + 1) << ranks) - (i + 1) ? 0 : 1;
      CHECK(wrong == 0);
    }
  }
}

TEST_CASE("A message of more than 2^31 elements arrives whole", "[large]") {
  constexpr int64_t size = (int64_t{1} << 31) + 5, stride = size / 64;
  const Group world = Group::world();
  const auto backend = cpu.make();
  const auto ranks = make_mpi_communicator(world);
  const int last = world.size() - 1;
  const Buffer sent(*backend, DType::byte, 1, size), received(*backend, DType::byte, 1, size);
  const auto mark = [&](const Buffer& buffer, int i) -> uint8_t& {
    return buffer->as<uint8_t>()[size - 1 - i * stride];
  };
  for (int i = 0; i < 65 && world.is_root(); ++i) mark(sent, i) = static_cast<uint8_t>(1 + i);
  const std::vector sends(world.is_root() ? 1 : 0, Message{*sent, last});
  const std::vector receives(world.rank() == last ? 1 : 0, Message{*received, 0});
  ranks->wait(*backend, ranks->exchange(*backend, sends, receives));
  for (int i = 0; i < 65 && world.rank() == last; ++i) CHECK(mark(received, i) == 1 + i);
}

TEST_CASE("A group reduces, gathers and broadcasts host values") {
  const Group world = Group::world();
  const int64_t size = world.size();
  CHECK(world.all_reduce(world.rank() + 1) == size * (size + 1) / 2);
  CHECK(world.all_reduce(-world.rank(), Reduce::min) == 1 - size);
  CHECK(world.all_reduce(-world.rank(), Reduce::max) == 0);

  std::array wrapping{~uint64_t{0}};
  world.all_reduce(wrapping);
  CHECK(wrapping[0] == static_cast<uint64_t>(-size));

  std::vector<int32_t> squares(size, -1);
  squares[world.rank()] = world.rank() * world.rank();
  world.all_gather(squares);
  for (int rank = 0; rank < size; ++rank) CHECK(squares[rank] == rank * rank);

  std::string text(world.rank(), 'x');
  world.broadcast(text, world.size() - 1);
  CHECK(text == std::string(size - 1, 'x'));
}

TEST_CASE("The grid's groups have the ranks and sizes of a rank's place") {
  const Group world = Group::world();
  const int all = world.size();
  const Layout layout = GENERATE_COPY(Layout{}, Layout{.tensor = all}, Layout{.pipeline = all}, Layout{.zero = 0},
                                      Layout{.zero_shards = 1});
  const ProcessGrid grid(world, layout);
  const Place& place = grid.place;
  for (const auto& [group, coordinate] :
       {std::pair{&grid.tensor, place.tensor}, std::pair{&grid.pipeline, place.pipeline},
        std::pair{&grid.data, place.data}, std::pair{&grid.shards, place.shard},
        std::pair{&grid.replicas, place.replica}}) {
    CHECK(group->rank() == coordinate.rank);
    CHECK(group->size() == coordinate.size);
  }
}

TEST_CASE("Work that fails on some ranks throws the lowest one's error on all") {
  const Group world = Group::world();
  const int lowest = world.size() / 2;
  const auto reject = [&] {
    if (world.rank() >= lowest) throw InputError("rank {} objects to {{this}}", world.rank());
  };
  CHECK_THROWS_AS(world.together(reject), InputError);
  CHECK_THROWS_WITH(world.together(reject), fmt::format("rank {} objects to {{this}}", lowest));
  CHECK_THROWS_AS(world.on_root([] { throw std::runtime_error(""); }), SharedFailure);

  int64_t calls = 0;
  world.on_root([&] { ++calls; });
  CHECK(calls == (world.is_root() ? 1 : 0));
}

}  // namespace
}  // namespace megatrain::test
