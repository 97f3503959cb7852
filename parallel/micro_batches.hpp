#pragma once

#include "core/model/micro_batch.hpp"
#include "parallel/balancer.hpp"

namespace megatrain {

/// A rank's samples, packed into micro-batches of similar size. It keeps its staging memory for the next ones.
class MicroBatches {
 public:
  MicroBatches(Backend& backend, const ModelConfig& model, int64_t micro_tokens, int tensor_rank, int tensor_size)
      : backend_(&backend),
        model_(&model),
        micro_tokens_(micro_tokens),
        tensor_rank_(tensor_rank),
        tensor_size_(tensor_size) {}

  /// The back end must have finished with the previous ones. No sample is longer than `micro_tokens`.
  void pack(std::span<const Sample> samples);

  std::span<const StagedBatch> staged() const { return std::span(staged_).first(count_); }

 private:
  Backend* backend_;
  const ModelConfig* model_;
  int64_t micro_tokens_;
  int tensor_rank_, tensor_size_;

  std::vector<StagedBatch> staged_;
  size_t count_ = 0;
  Balancer balancer_;
  std::vector<double> lengths_;
  std::vector<const Sample*> members_;
};

}  // namespace megatrain
