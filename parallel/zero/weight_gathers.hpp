#pragma once

#include <array>

#include "core/communicator.hpp"
#include "parallel/zero/bucket_store.hpp"

namespace megatrain {

/// Joins the shards of each bucket's weights before a layer reads them: once a step if the bucket is kept whole, and
/// else for each use, one bucket ahead.
class WeightGathers {
 public:
  WeightGathers(Stream& stream, const BucketStore& weights, Communicator& shards, int buckets)
      : stream_(stream), weights_(weights), shards_(shards), gathers_(buckets) {}

  /// The shards have changed. Starts gathering the whole buckets, beside the next forward pass.
  void publish();
  /// Waits for every gather.
  void settle() { shards_.wait(stream_, latest_); }

  /// The buckets that are likely to be acquired next, in order. The span must last until the next call.
  void expect(std::span<const int> buckets) { expected_ = buckets; }
  void acquire(int bucket);
  void release(int bucket);

 private:
  struct Room {
    int bucket = -1;
    int readers = 0;
    Ticket filled{};
  };

  void gather(int bucket);
  void fetch(int bucket);
  void fetch_ahead();

  Stream& stream_;
  const BucketStore& weights_;
  Communicator& shards_;
  std::vector<Ticket> gathers_;  ///< one a bucket
  Ticket latest_;
  std::array<Room, BucketStore::rooms> rooms_;
  std::span<const int> expected_;
  int current_ = -1;  ///< the passing bucket that was acquired last
};

}  // namespace megatrain
