#pragma once

#include "core/inference/passing_weights.hpp"
#include "core/inference/transfers.hpp"
#include "core/model/position_table.hpp"
#include "core/model/stage.hpp"

namespace megatrain {

/// A whole model on one back end, with one copy of its weights, that only runs forward. Its memory grows to what the
/// batches need. Each result lasts until the next call, and one that is not finite is a Failure.
class Predictor : Immovable {
 public:
  Predictor(Backend& backend, ModelConfig model, DType precision);

  Backend& backend() const { return backend_; }
  const ModelConfig& model() const { return model_; }
  DType precision() const { return precision_; }
  int64_t weight_bytes() const { return bucket_starts_.back() * size_of(precision_); }
  /// The tokens in a batch that keeps the back end busy.
  int64_t batch_tokens() const { return backend_.device() == Device::cuda ? 16384 : 2048; }

  /// Gives the weights for the caller to fill in, as one of `copies` ranks that each hold them all.
  std::vector<Shard> allocate_weights(int copy, int copies);
  /// In place of that, on a CPU: each pass reads the weights again.
  void read_weights_from(WeightSource source) { passing_.emplace(backend_, table_, precision_, std::move(source)); }

  /// Of each sample's labels.
  std::vector<double> log_likelihoods(std::span<const Sample> samples);
  /// fp32 [targets, vocab], on the back end and unchecked.
  Tensor logits(std::span<const Sample> samples, AttentionMemory* memory);
  std::span<const float> host_logits(std::span<const Sample> samples);
  /// [ranges, hidden]: sums of the states after `layers` layers, over ranges of the rows of the samples' inputs. These
  /// go to the encoder of a seq2seq model.
  std::span<const float> summed_states(std::span<const Sample> samples, int64_t layers, std::span<const Range> ranges);

 private:
  /// `choose` takes the outputs from the pass's arena.
  Outputs forward(std::span<const Sample> samples, AttentionMemory* memory, FunctionRef<Outputs(Pass&)> choose);
  std::span<const float> fetch(const Tensor& values);

  Backend& backend_;
  ModelConfig model_;
  DType precision_;
  ParameterTable table_{0, 1};
  Stage stage_;
  Stage::Saved saved_;
  std::optional<PassingWeights> passing_;
  Buffer weights_;
  std::vector<int64_t> bucket_starts_{0};  ///< in `weights_`, and then its end

  std::unique_ptr<StagedBatch> staged_;
  std::unique_ptr<PositionTable> positions_;
  int64_t most_tokens_ = 0, most_positions_ = 0;  ///< that those two hold
  GrowingBuffer activations_, sums_;
  Mirrored<int32_t> ranges_;
  std::vector<float> fetched_;
};

/// For a result that is not finite.
[[noreturn]] void throw_not_finite();

}  // namespace megatrain
