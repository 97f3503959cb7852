#pragma once

#include "core/optimizer/gradient_norm.hpp"
#include "core/optimizer/optimizer.hpp"

namespace megatrain {

/// The checkpoint's names for the fp32 values that an optimizer keeps beside each master weight: at most two.
std::vector<std::string_view> moment_names(const OptimizerConfig& config);

/// What all kinds share: the moments of a rank's shards, the table of their chunks, and the gradient's norm.
class ShardOptimizer : public Optimizer {
 public:
  ShardOptimizer(Backend& backend, const OptimizerConfig& config, std::span<const Shard> shards);

  void add_squared_norm(const OptimizerStep&, const Tensor& total) override { norm_.add_squared(backend_, total); }
  std::vector<StateTensor> state() const final;

 protected:
  Backend& backend() const { return backend_; }
  const OptimizerConfig& config() const { return config_; }
  std::span<const Shard> shards() const { return shards_; }
  /// It has no memory if this kind keeps fewer moments.
  Tensor moment(int64_t which, size_t shard) const;
  std::vector<ParameterChunk> list_chunks() const;

  Update arguments(const OptimizerStep& step, const Tensor& squared_norm) const;
  AdamMoments uncorrected_moments() const;
  AdamMoments corrected_moments(const OptimizerStep& step) const;

 private:
  Backend& backend_;
  OptimizerConfig config_;
  std::span<const Shard> shards_;
  DType precision_ = DType::fp32;
  std::vector<Range> places_;  ///< of each shard, in a row of `moments_`
  Buffer moments_;             ///< [moments, elements]
  TableBuffer<ParameterChunk> chunks_;
  GradientNorm norm_;
};

}  // namespace megatrain
