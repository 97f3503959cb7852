#pragma once

#include <array>
#include <span>

#include "core/backend/memory.hpp"
#include "core/model/parameters.hpp"

namespace megatrain {

struct AdamWConfig {
  std::array<double, 2> betas{};
  double eps = 0;
  double weight_decay = 0;
  double clip_norm = 0;
};

/// AdamW on a rank's shards, as two kernels: one that measures the gradient and one that applies it.
class AdamW {
 public:
  AdamW(Backend& backend, const AdamWConfig& config, std::span<const Shard> shards);

  /// Adds this rank's share of the squared gradient norm to `total`, fp64 [1].
  void add_squared_norm(const Tensor& total);

  /// Makes update `number`, counted from 1, unless the norm is not finite. Gradient and norm carry `loss_scale`.
  void update(int64_t number, double rate, const Tensor& squared_norm, double loss_scale);

  std::vector<StateTensor> state() const;

 private:
  Backend& backend_;
  AdamWConfig config_;
  std::span<const Shard> shards_;
  std::vector<Range> places_;  ///< of each shard, in a row of `moments_`
  Buffer moments_;             ///< [2, elements]
  Buffer chunks_;
  Buffer squares_;
};

}  // namespace megatrain
