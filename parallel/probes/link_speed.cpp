#include "parallel/probes/link_speed.hpp"

#include <array>

#include "core/backend/memory.hpp"

namespace megatrain {
namespace {

constexpr int64_t most_elements = 8 << 20;  // of fp32

/// `start` begins a transfer of some elements.
LinkSpeed time_transfers(const Devices& devices, Communicator& link, FunctionRef<Ticket(int64_t)> start) {
  const Group& world = devices.grid().world;
  const auto best_seconds = [&](int64_t elements, int tries) {
    double best = std::numeric_limits<double>::infinity();
    for (int i = 0; i < tries; ++i) {
      const double begun = MPI_Wtime();
      link.wait(devices.backend(), start(elements));
      devices.backend().synchronize();
      best = std::min(best, std::max(MPI_Wtime() - begun, 1e-9));
    }
    return best;
  };
  const double latency = best_seconds(2, 10);
  for (int64_t elements = most_elements >> 8;; elements *= 4) {
    const double seconds = best_seconds(elements, 4);
    if (world.all_reduce(seconds > 0.02 + latency ? 1 : 0) > 0 || elements == most_elements)
      return {latency, static_cast<double>(elements * size_of(DType::fp32)) / seconds};
  }
}

/// Turn 0 pairs (0, 1), (2, 3)..., and turn 1 pairs (1, 2), (3, 4)... around the ring. An odd one out gets -1.
int partner(const Group& group, int turn) {
  const int size = group.size();
  const int other = group.rank() + (group.rank() % 2 == turn ? 1 : -1);
  return size % 2 == 0 ? (other + size) % size : other < size ? other : -1;
}

}  // namespace

std::optional<LinkSpeed> measure_link(const Devices& devices, const Group& group) {
  if (devices.grid().world.all_reduce(group.size(), Reduce::max) == 1) return {};
  Backend& backend = devices.backend();
  const std::unique_ptr<Communicator> link = devices.connect(group);
  const Buffer out(backend, DType::fp32, 1, most_elements), in(backend, DType::fp32, 1, most_elements);
  backend.zero(*out);  // pages that were never written are all one page, which stays in a cache
  std::vector<LinkSpeed> speeds;
  for (const int turn : {0, 1}) {
    const int peer = partner(group, turn);
    const LinkSpeed speed = time_transfers(devices, *link, [&](int64_t elements) {
      if (peer < 0) return Ticket{};
      return link->exchange(backend, std::array{Message{out->elements({0, elements}), peer}},
                            std::array{Message{in->elements({0, elements}), peer}});
    });
    if (peer >= 0) speeds.push_back(speed);
  }
  if (speeds.empty()) return {};
  const auto [slower, faster] = std::ranges::minmax(speeds, {}, &LinkSpeed::bytes_per_second);
  return LinkSpeed{faster.latency, faster.bytes_per_second, slower.bytes_per_second};
}

std::optional<LinkSpeed> measure_all_reduce(const Devices& devices) {
  Communicator& world = devices.world();
  if (world.size() == 1) return {};
  const Buffer data(devices.backend(), DType::fp32, 1, most_elements);
  LinkSpeed speed = time_transfers(devices, world, [&](int64_t elements) {
    return world.all_reduce(devices.backend(), data->elements({0, elements}));
  });
  speed.bytes_per_second *= 2.0 * (world.size() - 1) / world.size();
  return speed;
}

}  // namespace megatrain
