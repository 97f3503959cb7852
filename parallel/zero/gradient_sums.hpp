#pragma once

#include <array>
#include <optional>

#include "parallel/links.hpp"
#include "parallel/zero/bucket_store.hpp"

namespace megatrain {

/// Which ranks' gradients a step adds up.
enum class Summed : uint8_t {
  all_ranks,
  own_samples  ///< not over the data ranks, which needs gradients that are kept whole
};

/// Adds up a step's fp32 gradients over micro-batches and ranks. A bucket that is kept whole is summed over the data
/// ranks beside the last backward pass, and a passing one after each use.
class GradientSums {
 public:
  GradientSums(Stream& stream, std::span<const Bucket> buckets, const BucketStore& gradients, const Links& links)
      : stream_(stream), buckets_(buckets), gradients_(gradients), links_(links), states_(buckets.size()) {}

  /// All data ranks run the same number of `micro_batches`.
  void begin_step(int64_t micro_batches, Summed summed);
  void open(int bucket);
  void close(int bucket);
  /// Afterwards each shard has its sums.
  void finish_step();

 private:
  struct State {
    int64_t uses_left = 0;
    bool open = false;
    std::optional<Ticket> scatter{};  ///< under way
  };

  Tensor own_range(int bucket) const;
  void scatter(int bucket);
  void collect(int bucket);
  void sum_over_replicas(size_t spared);

  Stream& stream_;
  std::span<const Bucket> buckets_;
  const BucketStore& gradients_;
  Links links_;

  Summed summed_{};
  std::vector<State> states_;
  std::array<std::optional<int>, BucketStore::rooms> occupants_{};
  std::vector<int> finished_;  ///< the buckets whose last scatter has started, and whose sum over replicas has not
  Ticket last_replica_sum_;
};

}  // namespace megatrain
