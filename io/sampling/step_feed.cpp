#include "io/sampling/step_feed.hpp"

#include "core/model/cost.hpp"

namespace megatrain {

StepFeed::StepFeed(const Group& data_ranks, const MaskedSampler& sampler, const Replica& replica, int64_t sequences)
    : ranks_(data_ranks),
      sampler_(sampler),
      model_(replica.config().model),
      sequences_(sequences),
      batches_{StepBatch{replica.make_micro_batches()}, StepBatch{replica.make_micro_batches()}},
      lengths_(round_up(sequences, data_ranks.size())),
      costs_(sequences) {}

const StepBatch& StepFeed::prepare(int64_t first_sample) {
  StepBatch& batch = batches_[turn_++ % 2];
  const Range looked_up = Range{0, sequences_}.chunk(ranks_.rank(), ceil_div(sequences_, ranks_.size()));
  for (int64_t i = looked_up.first; i < looked_up.end(); ++i)
    lengths_[i] = static_cast<int32_t>(sampler_.length(first_sample + i));
  ranks_.all_gather(lengths_);

  batch.tokens = 0;
  for (int64_t i = 0; i < sequences_; ++i) {
    batch.tokens += lengths_[i];
    costs_[i] = forward_flops(model_, {lengths_[i]});
  }

  size_t count = 0;
  int64_t targets = 0;
  for (const auto& [rank, index] : balancer_.deal(costs_, ranks_.size())) {
    if (rank != ranks_.rank()) continue;
    if (count == samples_.size()) samples_.emplace_back();
    sampler_.fill(first_sample + index, samples_[count]);
    targets += samples_[count++].targets();
  }
  batch.targets = ranks_.all_reduce(targets);
  batch.micro_batches.pack(std::span(samples_).first(count));
  return batch;
}

}  // namespace megatrain
