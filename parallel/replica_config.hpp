#pragma once

#include "core/model/loss_config.hpp"
#include "core/model/model_config.hpp"
#include "core/optimizer/optimizer_config.hpp"
#include "core/random.hpp"
#include "core/tensor.hpp"
#include "parallel/layout.hpp"

namespace megatrain {

struct ReplicaConfig {
  ModelConfig model;
  Layout layout{};
  DType precision = DType::fp32;
  bool training = true;
  RandomKey seed{};
  int64_t micro_tokens = 0;
  int64_t longest = 0;       ///< tokens in any one source or input
  int64_t most_samples = 1;  ///< that a rank trains on in a step
  OptimizerConfig optimizer{};
  LossConfig loss{};
};

}  // namespace megatrain
