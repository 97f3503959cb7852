#include "core/optimizer/shard_optimizer.hpp"

#include <cmath>

namespace megatrain {
namespace {

std::vector<Tensor> counted_gradients(std::span<const Shard> shards) {
  std::vector<Tensor> gradients;
  for (const Shard& shard : shards) {
    if (shard.copy == 0) gradients.push_back(shard.gradient.elements({0, shard.elements.count}));
  }
  return gradients;
}

}  // namespace

std::vector<std::string_view> moment_names(const OptimizerConfig& config) {
  if (config.kind != OptimizerConfig::Kind::sgd) return {"first_moment", "second_moment"};
  if (config.momentum > 0) return {"momentum"};
  return {};
}

ShardOptimizer::ShardOptimizer(Backend& backend, const OptimizerConfig& config, std::span<const Shard> shards)
    : backend_(backend), config_(config), shards_(shards), norm_(backend, counted_gradients(shards)) {
  int64_t elements = 0;
  for (const Shard& shard : shards) {
    places_.push_back({elements, shard.elements.count});
    elements += round_up(shard.elements.count, 16);
    if (shard.weight) precision_ = shard.weight.dtype;
  }
  moments_ = Buffer(backend, DType::fp32, std::ssize(moment_names(config)), elements);
  chunks_ = {backend, list_chunks()};
}

Tensor ShardOptimizer::moment(int64_t which, size_t shard) const {
  return which < moments_->rows ? moments_->row_range({which, 1}).elements(places_[shard]) : Tensor{};
}

std::vector<ParameterChunk> ShardOptimizer::list_chunks() const {
  std::vector<ParameterChunk> chunks;
  for (size_t i = 0; i < shards_.size(); ++i) {
    const Shard& shard = shards_[i];
    for_each_chunk({0, shard.elements.count}, [&](Range range) {
      chunks.push_back({.master = shard.master.elements(range).as<float>(),
                        .weight = shard.weight.elements(range).data,
                        .gradient = shard.gradient.elements(range).as<float>(),
                        .first_moment = moment(0, i).elements(range).as<float>(),
                        .second_moment = moment(1, i).elements(range).as<float>(),
                        .count = static_cast<int32_t>(range.count),
                        .tensor = static_cast<int32_t>(i),
                        .is_matrix = shard.slice->parameter.is_matrix(),
                        .is_counted = shard.copy == 0});
    });
  }
  return chunks;
}

std::vector<StateTensor> ShardOptimizer::state() const {
  const std::vector<std::string_view> names = moment_names(config_);
  std::vector<StateTensor> tensors;
  for (int64_t which = 0; which < std::ssize(names); ++which) {
    for (size_t i = 0; i < shards_.size(); ++i) {
      tensors.push_back({fmt::format("optimizer/{}/{}", names[which], shards_[i].slice->parameter.name), &shards_[i],
                         moment(which, i)});
    }
  }
  return tensors;
}

Update ShardOptimizer::arguments(const OptimizerStep& step, const Tensor& squared_norm) const {
  return {.chunks = *chunks_,
          .precision = precision_,
          .gradient = {squared_norm.as<double>(), static_cast<float>(1 / step.loss_scale),
                       static_cast<float>(config_.clip_norm)},
          .rate = static_cast<float>(step.rate),
          .decay_factor = static_cast<float>(1 - step.rate * config_.weight_decay)};
}

AdamMoments ShardOptimizer::uncorrected_moments() const {
  const auto [beta1, beta2] = config_.betas;
  return {.beta1 = static_cast<float>(beta1),
          .beta2 = static_cast<float>(beta2),
          .gain1 = static_cast<float>(1 - beta1),
          .gain2 = static_cast<float>(1 - beta2),
          .epsilon = static_cast<float>(config_.eps)};
}

AdamMoments ShardOptimizer::corrected_moments(const OptimizerStep& step) const {
  const auto bias = [&](double beta) { return 1 - std::pow(beta, static_cast<double>(step.number)); };
  AdamMoments moments = uncorrected_moments();
  moments.first_correction = static_cast<float>(1 / bias(config_.betas[0]));
  moments.second_correction = static_cast<float>(1 / std::sqrt(bias(config_.betas[1])));
  return moments;
}

}  // namespace megatrain
