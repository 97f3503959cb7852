#pragma once

#include <functional>
#include <memory>

#include "core/backend/memory.hpp"
#include "core/model/parameters.hpp"

namespace megatrain {

/// Weights that the host can read at any time.
struct WeightSource {
  struct Loan {
    std::shared_ptr<const void> values;
    bool by_columns = false;
  };

  /// The slices where they lie, stacked in the type of `shape` and with all its bytes readable; or null if they do not.
  std::function<Loan(std::span<const Slice>, const Tensor& shape)> lend;
  std::function<void(std::span<const Shard>)> fill;
};

/// The whole of a slice, in a weight or bucket whose memory holds it at `offset`.
Shard whole_shard(const Slice& slice, const Tensor& memory, int64_t offset, int copy = 0, int copies = 1);

/// Uses matrices where they lie, and holds a layer's other weights only while it runs, in memory that all layers share.
/// Fresh memory for a whole model costs more than a pass over a few texts does.
class PassingWeights final : public ParameterAccess, Immovable {
 public:
  PassingWeights(Backend& host, ParameterTable& table, DType precision, WeightSource source);

  void acquire(int bucket) override;
  void release(int bucket) override;

 private:
  using Copied = std::pair<Weight*, std::span<const Slice>>;

  WeightSource source_;
  std::vector<WeightSource::Loan> loans_;
  std::vector<std::vector<Copied>> copied_;  ///< by bucket
  Buffer memory_;
  Arena arena_;
  int held_ = 0;
};

}  // namespace megatrain
