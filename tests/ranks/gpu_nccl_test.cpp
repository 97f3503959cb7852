#if MEGATRAIN_WITH_CUDA

#include <fmt/ranges.h>

#include <array>
#include <cstring>

#include "parallel/nccl/nccl_communicator.hpp"
#include "parallel/nccl/nccl_library.hpp"
#include "tests/support/bench.hpp"

// The NCCL bridge on real ranks, over a stand-in that does by MPI what NCCL's header says. It moves only floats.
namespace megatrain::test {
namespace {

/// Stands in for the side stream, and keeps the order of what was done with it.
class Journal final : public SideStream {
 public:
  cudaStream_t handle() const override { return reinterpret_cast<cudaStream_t>(&entries); }
  void follow(Stream&) override { entries.emplace_back("follow"); }
  Ticket mark() override {
    entries.push_back(fmt::format("mark {}", ++marks_));
    return {marks_};
  }
  void hold_back(Stream&, Ticket ticket) override { entries.push_back(fmt::format("hold back for {}", ticket.number)); }
  void watch(std::function<void()> watcher) override { check = std::move(watcher); }

  mutable std::vector<std::string> entries;
  std::function<void()> check;

 private:
  int64_t marks_ = 0;
};

/// What an ncclComm_t points to.
struct Clique {
  Group ranks;
};

/// NCCL's group calls take no argument, so what they share has to be static.
struct Process {
  bool grouping = false;
  std::vector<MPI_Request> posted;
  ncclResult_t async_error = ncclSuccess;
  const Activity* watched = nullptr;
};
Process& process() {
  static Process state;
  return state;
}

const Group& ranks_of(ncclComm_t comm) { return reinterpret_cast<Clique*>(comm)->ranks; }

/// Notes a call on its stream, and gives its count.
int note(cudaStream_t stream, std::string_view call, size_t count, ncclDataType_t type) {
  CHECK(type == ncclFloat32);
  reinterpret_cast<std::vector<std::string>*>(stream)->push_back(fmt::format("{} {}", call, count));
  return static_cast<int>(count);
}

ncclResult_t result_of(int status) { return status == MPI_SUCCESS ? ncclSuccess : ncclSystemError; }

std::vector<float> copy_of(const void* data, size_t count) {
  return {static_cast<const float*>(data), static_cast<const float*>(data) + count};
}

void add_set_up(NcclLibrary& nccl) {
  nccl.ncclGetUniqueId = [](ncclUniqueId* id) {
    std::random_device random;
    for (char& byte : id->internal) byte = static_cast<char>(random());
    return ncclSuccess;
  };
  // As in NCCL, the ranks that meet are those that hold the same id. The whole world must call this together.
  nccl.ncclCommInitRank = [](ncclComm_t* comm, int size, ncclUniqueId id, int rank) {
    const size_t hash = std::hash<std::string_view>()({id.internal, sizeof id.internal});
    *comm = reinterpret_cast<ncclComm_t>(new Clique{Group::world().split(static_cast<int>(hash % INT32_MAX))});
    return ranks_of(*comm).size() == size && ranks_of(*comm).rank() == rank ? ncclSuccess : ncclInvalidUsage;
  };
  nccl.ncclCommDestroy = [](ncclComm_t comm) {
    delete reinterpret_cast<Clique*>(comm);
    return ncclSuccess;
  };
  nccl.ncclCommGetAsyncError = [](ncclComm_t, ncclResult_t* state) {
    *state = process().async_error;
    return ncclSuccess;
  };
  nccl.ncclGetErrorString = [](ncclResult_t) { return "the status"; };
  nccl.ncclGetLastError = [](ncclComm_t) { return "the detail"; };
}

void add_collectives(NcclLibrary& nccl) {
  nccl.ncclAllReduce = [](const void* from, void* to, size_t count, ncclDataType_t type, ncclRedOp_t how,
                          ncclComm_t comm, cudaStream_t stream) {
    CHECK(how == ncclSum);
    return result_of(MPI_Allreduce(copy_of(from, count).data(), to, note(stream, "all-reduce", count, type), MPI_FLOAT,
                                   MPI_SUM, ranks_of(comm).handle()));
  };
  nccl.ncclReduceScatter = [](const void* from, void* to, size_t each, ncclDataType_t type, ncclRedOp_t how,
                              ncclComm_t comm, cudaStream_t stream) {
    CHECK(how == ncclSum);
    return result_of(MPI_Reduce_scatter_block(copy_of(from, each * ranks_of(comm).size()).data(), to,
                                              note(stream, "reduce-scatter", each, type), MPI_FLOAT, MPI_SUM,
                                              ranks_of(comm).handle()));
  };
  nccl.ncclAllGather = [](const void* from, void* to, size_t each, ncclDataType_t type, ncclComm_t comm,
                          cudaStream_t stream) {
    const int count = note(stream, "all-gather", each, type);
    return result_of(
        MPI_Allgather(copy_of(from, each).data(), count, MPI_FLOAT, to, count, MPI_FLOAT, ranks_of(comm).handle()));
  };
}

/// Outside a group these would block, and a ring of them deadlock.
void add_messages(NcclLibrary& nccl) {
  nccl.ncclGroupStart = [] { return std::exchange(process().grouping, true) ? ncclInvalidUsage : ncclSuccess; };
  nccl.ncclSend = [](const void* from, size_t count, ncclDataType_t type, int peer, ncclComm_t comm,
                     cudaStream_t stream) {
    CHECK(process().grouping);
    return result_of(MPI_Isend(from, note(stream, "send", count, type), MPI_FLOAT, peer, 0, ranks_of(comm).handle(),
                               &process().posted.emplace_back()));
  };
  nccl.ncclRecv = [](void* to, size_t count, ncclDataType_t type, int peer, ncclComm_t comm, cudaStream_t stream) {
    CHECK(process().grouping);
    return result_of(MPI_Irecv(to, note(stream, "receive", count, type), MPI_FLOAT, peer, 0, ranks_of(comm).handle(),
                               &process().posted.emplace_back()));
  };
  nccl.ncclGroupEnd = [] {
    std::vector<MPI_Request> posted = std::exchange(process(), {}).posted;
    return result_of(MPI_Waitall(static_cast<int>(posted.size()), posted.data(), MPI_STATUSES_IGNORE));
  };
}

NcclLibrary stand_in() {
  NcclLibrary nccl;
  add_set_up(nccl);
  add_collectives(nccl);
  add_messages(nccl);
  return nccl;
}

struct Bridge {
  explicit Bridge(Group members = Group::world()) : group(std::move(members)) {
    auto side = std::make_unique<Journal>();
    journal = side.get();
    ranks = make_nccl_communicator(group, stand_in(), std::move(side));
  }

  Group group;
  Bench bench{cpu, DType::fp32};
  Backend& stream = bench.backend();
  Journal* journal;
  std::unique_ptr<Communicator> ranks;
};

TEST_CASE("Each group meets under an NCCL id of its own") {
  const Group world = Group::world();
  const int stride = GENERATE(1, 2);
  Bridge bridge(world.split(world.rank() % stride));
  const Tensor bits = bridge.bench.put(Matrix::filled(1, 1, 1 << world.rank()));
  bridge.ranks->wait(bridge.stream, bridge.ranks->all_reduce(bridge.stream, bits));
  const double members =
      sum(world.size(), [&](int64_t rank) { return rank % stride == world.rank() % stride ? 1 << rank : 0; });
  check_equal(bridge.bench.get(bits), Matrix::filled(1, 1, members));
}

TEST_CASE("The watchdog sees an NCCL call as a wait, and not as work") {
  const Group world = Group::world();
  NcclLibrary nccl = stand_in();
  process().watched = world.activity().get();
  nccl.ncclAllReduce = [](const void*, void*, size_t, ncclDataType_t, ncclRedOp_t, ncclComm_t, cudaStream_t) {
    return process().watched->waiting_in != nullptr ? ncclSuccess : ncclInvalidUsage;
  };
  Bench bench{cpu, DType::fp32};
  const auto ranks = make_nccl_communicator(world, nccl, std::make_unique<Journal>());
  CHECK_NOTHROW(ranks->all_reduce(bench.backend(), bench.blank(1, 1)));
  CHECK(world.activity()->waiting_in.load() == nullptr);
  process() = {};
}

TEST_CASE("If the first rank cannot make an NCCL id, no rank is left waiting for it") {
  NcclLibrary nccl = stand_in();
  nccl.ncclGetUniqueId = [](ncclUniqueId*) { return ncclSystemError; };
  CHECK_THROWS_WITH(make_nccl_communicator(Group::world(), nccl, std::make_unique<Journal>()),
                    "ncclGetUniqueId failed: the status: the detail");
}

TEST_CASE_METHOD(Bridge, "Each NCCL call follows the main stream, counts as NCCL does, and is marked for its ticket") {
  const int rank = ranks->rank(), size = ranks->size();
  const auto times = [&](double factor) {
    return Matrix::of(1, 2 * size, [&](int64_t, int64_t i) { return factor * static_cast<double>(i); });
  };
  const Tensor whole = bench.put(times(rank + 1));
  const Tensor own = whole.elements({2 * rank, 2});
  const Tensor passed = bench.put(Matrix::filled(1, 3, rank));
  const Tensor received = bench.blank(1, 3);

  ranks->reduce_scatter(stream, whole, own);
  const Ticket gathered = ranks->all_gather(stream, own, whole);
  const Ticket last = ranks->exchange(stream, std::array{Message{passed, (rank + 1) % size}},
                                      std::array{Message{received, (rank + size - 1) % size}});
  for (const Ticket ticket : {Ticket{}, gathered, last}) ranks->wait(stream, ticket);

  check_equal(bench.get(whole), times(size * (size + 1) / 2.0));
  check_equal(bench.get(received), Matrix::filled(1, 3, (rank + size - 1) % size));
  CHECK(fmt::format("{}", fmt::join(journal->entries, ", ")) ==
        "follow, reduce-scatter 2, mark 1, follow, all-gather 2, mark 2, follow, send 3, receive 3, mark 3, "
        "hold back for 2, hold back for 3");
}

TEST_CASE_METHOD(Bridge, "An asynchronous NCCL error is thrown by a poll, the next collective, and a waiting host") {
  const std::string message = "A transfer between GPUs failed: the status: the detail";
  CHECK_NOTHROW(journal->check());
  process().async_error = ncclRemoteError;
  CHECK_THROWS_WITH(ranks->poll(), message);
  CHECK_THROWS_WITH(ranks->all_reduce(stream, bench.blank(1, 1)), message);
  CHECK_THROWS_WITH(journal->check(), message);
  process() = {};
}

}  // namespace
}  // namespace megatrain::test

#endif
