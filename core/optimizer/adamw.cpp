#include "core/optimizer/adamw.hpp"

#include <cmath>

#include "core/kernels/layer_kernels.hpp"

namespace megatrain {

AdamW::AdamW(Backend& backend, const AdamWConfig& config, std::span<const Shard> shards)
    : backend_(backend), config_(config), shards_(shards) {
  int64_t elements = 0;
  for (const Shard& shard : shards) {
    places_.push_back({elements, shard.elements.count});
    elements += round_up(shard.elements.count, 16);
  }
  moments_ = Buffer(backend, DType::fp32, 2, elements);

  std::vector<ParameterChunk> chunks;
  for (size_t i = 0; i < shards.size(); ++i) {
    const Shard& shard = shards[i];
    for (int64_t first = 0; first < shard.elements.count; first += ParameterChunk::most_elements) {
      const Range range = Range{0, shard.elements.count}.overlap({first, ParameterChunk::most_elements});
      chunks.push_back({.master = shard.master.elements(range).as<float>(),
                        .weight = shard.weight.elements(range).data,
                        .gradient = shard.gradient.elements(range).as<float>(),
                        .first_moment = moments_->row<float>(0) + places_[i].first + first,
                        .second_moment = moments_->row<float>(1) + places_[i].first + first,
                        .count = static_cast<int32_t>(range.count),
                        .decays = shard.slice->parameter.is_matrix(),
                        .in_norm = shard.copy == 0});
    }
  }
  chunks_ = Buffer::upload<ParameterChunk>(backend, DType::byte, chunks);
  squares_ = Buffer(backend, DType::fp32, 1, std::ssize(chunks));
}

void AdamW::add_squared_norm(const Tensor& total) {
  launch(backend_, SquareGradients{chunks_->reshaped(squares_->cols, sizeof(ParameterChunk)), *squares_});
  launch(backend_, AddToTotal{*squares_, total});
}

void AdamW::update(int64_t number, double rate, const Tensor& squared_norm, double loss_scale) {
  const auto [beta1, beta2] = config_.betas;
  const auto correction = [&](double beta) { return 1 - std::pow(beta, static_cast<double>(number)); };
  launch(backend_, AdamWUpdate{.chunks = chunks_->reshaped(squares_->cols, sizeof(ParameterChunk)),
                               .precision = shards_.front().weight.dtype,
                               .squared_norm = squared_norm,
                               .unscale = static_cast<float>(1 / loss_scale),
                               .clip_norm = static_cast<float>(config_.clip_norm),
                               .beta1 = static_cast<float>(beta1),
                               .beta2 = static_cast<float>(beta2),
                               .gain1 = static_cast<float>(1 - beta1),
                               .gain2 = static_cast<float>(1 - beta2),
                               .epsilon = static_cast<float>(config_.eps),
                               .step_size = static_cast<float>(rate / correction(beta1)),
                               .second_correction = static_cast<float>(1 / std::sqrt(correction(beta2))),
                               .decay_factor = static_cast<float>(1 - rate * config_.weight_decay)});
}

std::vector<StateTensor> AdamW::state() const {
  std::vector<StateTensor> tensors;
  for (const int moment : {0, 1}) {
    for (size_t i = 0; i < shards_.size(); ++i) {
      tensors.push_back(
          {fmt::format("optimizer/{}_moment/{}", moment == 0 ? "first" : "second", shards_[i].slice->parameter.name),
           &shards_[i], moments_->row_range({moment, 1}).elements(places_[i])});
    }
  }
  return tensors;
}

}  // namespace megatrain
