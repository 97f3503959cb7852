#pragma once

#include "core/backend/memory.hpp"
#include "core/communicator.hpp"
#include "core/model/parameters.hpp"

namespace megatrain {

/// The memory behind a ParameterTable, and ZeRO stages 0 and 1 over the data ranks. Every rank has its slices' weights
/// and gradients. At stage 1 it keeps the master values of only one part of each bucket, and updates only that.
class ShardedParameters final : public ParameterAccess {
 public:
  struct Options {
    DType precision = DType::fp32;
    int zero = 1;
    bool training = true;  ///< without it there are no gradients

    int shards(int data_ranks) const { return zero > 0 ? data_ranks : 1; }
  };

  /// Lays out and binds `table`.
  ShardedParameters(Backend& backend, ParameterTable& table, Communicator& tensor, Communicator& data,
                    const Options& options);

  /// One for each of the table's slices.
  std::span<const Shard> shards() const { return shards_; }
  /// The master values.
  std::vector<StateTensor> state() const;

  /// Sets the master values.
  void initialize(RandomKey key);
  /// Brings every rank's weights in line with master values that were initialised or loaded.
  void adopt_masters();

  /// Clears the gradients.
  void begin_step();
  /// From here on, each bucket's reduction starts as soon as its gradients are ready, beside the backward pass.
  void begin_last_micro_batch() { reducing_ = true; }
  /// Afterwards each shard's gradient is the sum over all ranks.
  void finish_reduction();
  /// Starts gathering the shards' updated weights, beside the next forward pass.
  void publish();
  /// Waits for what `publish` started.
  void settle() { data_.wait(backend_, gathers_.back()); }

  void acquire(int bucket) override;
  void gradients_ready(int bucket) override;

 private:
  Range own_part(const Bucket& bucket) const;
  void reduce_down_to(int bucket);

  Backend& backend_;
  const ParameterTable& table_;
  Communicator& tensor_;
  Communicator& data_;
  bool sharded_;
  Buffer weights_, gradients_, masters_;
  std::vector<Shard> shards_;

  std::vector<Ticket> gathers_;  ///< one a bucket
  Ticket last_reduction_;
  int unreduced_ = 0;  ///< buckets below this have not started their reduction
  bool reducing_ = false;
};

}  // namespace megatrain
