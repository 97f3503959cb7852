#include "core/optimizer/optimizer.hpp"

#include "core/optimizer/onebit_adam.hpp"

namespace megatrain {
namespace {

class AdamW final : public ShardOptimizer {
 public:
  using ShardOptimizer::ShardOptimizer;

  void update(const OptimizerStep& step, const Tensor& squared_norm) override {
    launch(backend(), AdamUpdate{arguments(step, squared_norm), corrected_moments(step)});
  }
};

class Sgd final : public ShardOptimizer {
 public:
  using ShardOptimizer::ShardOptimizer;

  void update(const OptimizerStep& step, const Tensor& squared_norm) override {
    launch(backend(), SgdUpdate{arguments(step, squared_norm), static_cast<float>(config().momentum)});
  }
};

/// A trust ratio belongs to a logical tensor, so its two norms are summed over all ranks.
class Lamb final : public ShardOptimizer {
 public:
  Lamb(Backend& backend, const OptimizerConfig& config, std::span<const Shard> shards, Communicator& world)
      : ShardOptimizer(backend, config, shards),
        world_(world),
        squares_(backend, list_chunks(), std::ssize(shards), 2) {}

  void update(const OptimizerStep& step, const Tensor& squared_norm) override {
    const Update update = arguments(step, squared_norm);
    const AdamMoments moments = corrected_moments(step);
    const auto weight_decay = static_cast<float>(config().weight_decay);
    launch(backend(), LambMeasure{update, moments, weight_decay, squares_.by_chunk()});
    const Tensor& squared_norms = squares_.sum(backend());
    world_.wait(backend(), world_.all_reduce(backend(), squared_norms));
    launch(backend(), LambUpdate{update, moments, weight_decay, squared_norms});
  }

 private:
  Communicator& world_;
  TensorSums squares_;
};

}  // namespace

std::unique_ptr<Optimizer> make_optimizer(Backend& backend, const OptimizerConfig& config,
                                          std::span<const Shard> shards, const OptimizerGroups& groups,
                                          std::span<const Tensor> slice_gradients) {
  using enum OptimizerConfig::Kind;
  switch (config.kind) {
    case sgd: return std::make_unique<Sgd>(backend, config, shards);
    case lamb: return std::make_unique<Lamb>(backend, config, shards, groups.world);
    case onebit_adam: return std::make_unique<OnebitAdam>(backend, config, shards, groups, slice_gradients);
    case adamw: break;
  }
  return std::make_unique<AdamW>(backend, config, shards);
}

int64_t optimizer_bytes(const OptimizerConfig& config, int64_t mastered, int64_t held, int data_ranks) {
  const int64_t moments = std::ssize(moment_names(config)) * mastered * size_of(DType::fp32);
  return moments + (config.kind == OptimizerConfig::Kind::onebit_adam ? OnebitAdam::extra_bytes(held, data_ranks) : 0);
}

}  // namespace megatrain
