#include "parallel/watchdog/slow_ranks.hpp"

#include <array>

#include "parallel/watchdog/roll_call.hpp"

namespace megatrain {
namespace {

using namespace std::chrono_literals;

constexpr double slow_share = 0.7;  ///< of the other ranks' mean speed
constexpr int times_in_a_row = 4;

}  // namespace

int64_t SlowRanks::gemms_a_second() {
  const int64_t size = backend_.device() == Device::cuda ? 2048 : 256;
  const Buffer input(backend_, DType::fp32, size, size);
  const Buffer output(backend_, DType::fp32, size, size);
  const auto multiply = [&] {
    backend_.gemm({.a = *input, .b = *input, .c = *output});
    backend_.synchronize();
  };
  multiply();
  const Clock::time_point start = Clock::now();
  int64_t count = 0;
  for (; Clock::now() - start < 50ms; ++count) multiply();
  return count * 1s / (Clock::now() - start);
}

std::string SlowRanks::compare() {
  const int64_t speed = gemms_a_second();
  const double others = static_cast<double>(world_.all_reduce(speed) - speed) / (world_.size() - 1);
  const double share = static_cast<double>(speed) / others;
  // Among thousands some rank is slow at any moment, so a repeat asks only about those that were slow before it.
  const bool is_suspect = !is_named_ && (!is_repeat_ || slow_in_a_row_ > 0);
  slow_in_a_row_ = is_suspect && share < slow_share ? slow_in_a_row_ + 1 : 0;
  const bool is_found = slow_in_a_row_ == times_in_a_row;
  is_named_ |= is_found;

  std::array<int64_t, 2> counts{slow_in_a_row_ > 0 ? 1 : 0, is_found ? 1 : 0};
  world_.all_reduce(counts);
  const auto [in_doubt, found] = counts;
  is_repeat_ = in_doubt > 0;
  if (!is_repeat_) pause_ = std::min(2 * pause_, 300s);
  next_ = Clock::now() + (is_repeat_ ? 1s : pause_);
  if (found == 0) return {};

  std::vector<int32_t> flags(world_.size());
  flags[world_.rank()] = is_found ? 1 : 0;
  world_.all_gather(flags);
  std::vector<int> ranks;
  for (int rank = 0; rank < world_.size(); ++rank) {
    if (flags[rank] != 0) ranks.push_back(rank);
  }
  const HostNames hosts(world_);
  const int64_t percent = world_.all_reduce(is_found ? static_cast<int64_t>(100 * share) : 100, Reduce::min);
  return fmt::format(
      "Warning: {} {} always slow, at {}% of the others' speed, and every step waits for the slowest. Look "
      "for a shared core or GPU, or a hot one.",
      name_ranks(ranks, [&](int rank) { return hosts.of(rank); }), found == 1 ? "is" : "are", percent);
}

}  // namespace megatrain
