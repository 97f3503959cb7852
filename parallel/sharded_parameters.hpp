#pragma once

#include "parallel/zero/gradient_sums.hpp"
#include "parallel/zero/weight_gathers.hpp"

namespace megatrain {

/// The memory behind a ParameterTable, at every ZeRO stage. Of each bucket that it computes with, a rank keeps the
/// master values of one shard, and updates only that. From stage 2 it keeps only that shard's gradients too, and at
/// stage 3 only its weights. A tied table, which every micro-batch uses at both ends, stays as at stage 1.
class ShardedParameters final : public ParameterAccess, Immovable {
 public:
  struct Options {
    DType precision = DType::fp32;
    int zero = 1;
    bool training = true;  ///< without it there are no gradients, and the weights are their own master values
  };

  /// A rank's part in a model that it shares with others.
  struct Sharing {
    Links links;
    std::vector<bool> held;  ///< the buckets of its stages
    int tied_copies = 1;     ///< the pipeline ranks that have the tied table, whether or not this is one
  };

  /// Lays out and binds `table`, which describes the whole model. Without `sharing`, this rank has all of it.
  ShardedParameters(Backend& backend, ParameterTable& table, const Options& options,
                    std::optional<Sharing> sharing = {});

  /// One for each parameter of the whole model, in the same order and with the same `copies` on every rank.
  std::span<const Shard> shards() const { return shards_; }
  /// For each shard, this rank's gradient of the whole slice. It is empty unless the rank keeps that.
  std::span<const Tensor> slice_gradients() const { return slice_gradients_; }
  /// The master values.
  std::vector<StateTensor> state() const;
  const BucketStore& weights() const { return weights_; }
  const BucketStore& gradients() const { return gradients_; }
  /// Empty where the weights are the master values.
  const BucketStore& masters() const { return masters_; }

  /// Sets the master values, which must be fp32.
  void initialize(RandomKey key);
  /// Brings every rank's weights in line with master values that were initialised or loaded.
  void adopt_masters();

  /// Clears the gradients.
  void begin_step(int64_t micro_batches, Summed summed = Summed::all_ranks) { sums_.begin_step(micro_batches, summed); }
  /// Afterwards each shard has its gradient, and may be updated.
  void finish_reduction();
  /// Tells the other ranks that the shards' weights have changed, beside the next forward pass.
  void publish() { gathers_.publish(); }
  /// Waits until no weights are on their way.
  void settle() { gathers_.settle(); }

  /// See WeightGathers.
  void expect(std::span<const int> buckets) { gathers_.expect(buckets); }
  void acquire(int bucket) override;
  void release(int bucket) override { gathers_.release(bucket); }
  void open_gradients(int bucket) override;
  void gradients_ready(int bucket) override { sums_.close(bucket); }

 private:
  BucketStore make_store(const ParameterTable& table, DType dtype, Kept usual) const;
  void add_shard(const Slice& slice, const Bucket& bucket);

  Backend& backend_;
  LocalCommunicator alone_;
  Sharing sharing_;
  BucketStore weights_, gradients_, masters_;
  WeightGathers gathers_;
  GradientSums sums_;
  std::vector<Shard> shards_;
  std::vector<Tensor> slice_gradients_;
};

/// The elements of a shard that this rank writes to a checkpoint. Its copies share them out.
Range saved_elements(const Shard& shard);

}  // namespace megatrain
