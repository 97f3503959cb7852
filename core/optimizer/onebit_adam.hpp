#pragma once

#include "core/kernels/sign_kernels.hpp"
#include "core/optimizer/shard_optimizer.hpp"

namespace megatrain {

/// Adam without bias correction, until steps are `compressed`. Then the second moment is frozen, and data ranks
/// average their first moments at a bit an element. Each is a worker, which compresses its whole slices, and the
/// server of one part of every slice, which averages the workers' signs and compresses that.
///
/// Parts and scales follow from a slice's size alone, so its copies on other tensor ranks and stages get the same bits.
class OnebitAdam final : public ShardOptimizer {
 public:
  OnebitAdam(Backend& backend, const OptimizerConfig& config, std::span<const Shard> shards,
             const OptimizerGroups& groups, std::span<const Tensor> slice_gradients);

  /// Beside the moments: the two errors, and the signs going out and coming in.
  static int64_t extra_bytes(int64_t held, int data_ranks) {
    return (held + held / data_ranks) * size_of(DType::fp32) + 2 * held / 8;
  }

  void add_squared_norm(const OptimizerStep& step, const Tensor& total) override;
  void update(const OptimizerStep& step, const Tensor& squared_norm) override;

 private:
  /// A worker's or a server's side of the compression.
  struct Side {
    Buffer values;
    TableBuffer<SignChunk> chunks;
    TensorSums squares;
  };

  void start_compressing();
  /// Leaves the new first moment in place of the gradient.
  void exchange_momentum(const GradientScale& step);

  OptimizerGroups groups_;
  GradientNorm local_norm_;
  /// The worker's values are its error plus beta1 times the first moment, which no rank then needs whole by itself.
  Side worker_, server_;
  std::vector<Range> places_;  ///< of each slice, in the worker's values
  /// Bytes [data ranks, message]. A message has one part of every slice: all their scales, and then their signs.
  Buffer outgoing_, incoming_;
  std::vector<Message> sends_, receives_;
  bool compressing_ = false;
};

}  // namespace megatrain
