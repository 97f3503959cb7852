#include "io/sampling/step_feed.hpp"

#include "core/model/cost.hpp"

namespace megatrain {

StepFeed::StepFeed(const Group& data_ranks, const Sampler& sampler, const Replica& replica, int64_t sequences)
    : ranks_(data_ranks),
      sampler_(sampler),
      model_(replica.config().model),
      sequences_(sequences),
      batches_{StepBatch{replica.make_micro_batches()}, StepBatch{replica.make_micro_batches()}},
      lengths_(2 * round_up(sequences, data_ranks.size())),
      costs_(sequences) {}

const StepBatch& StepFeed::prepare(int64_t first_sample) {
  StepBatch& batch = batches_[turn_++ % 2];
  std::string error;
  const auto attempt = [&](const auto& work) {
    try {
      work();
    } catch (const InputError& bad) {
      error = bad.what();
    }
  };

  const Range looked_up = Range{0, sequences_}.chunk(ranks_.rank(), ceil_div(sequences_, ranks_.size()));
  attempt([&] {
    for (int64_t i = looked_up.first; i < looked_up.end(); ++i) {
      const SampleLengths lengths = sampler_.lengths(first_sample + i);
      lengths_[2 * i] = lengths.input;
      lengths_[2 * i + 1] = lengths.source;
    }
  });
  ranks_.all_gather(lengths_);

  batch.tokens = 0;
  for (int64_t i = 0; i < sequences_; ++i) {
    const SampleLengths lengths{lengths_[2 * i], lengths_[2 * i + 1]};
    batch.tokens += lengths.tokens();
    costs_[i] = forward_flops(model_, lengths);
  }

  size_t count = 0;
  int64_t targets = 0;
  attempt([&] {
    for (const auto& [rank, index] : balancer_.deal(costs_, ranks_.size())) {
      if (rank != ranks_.rank()) continue;
      if (count == samples_.size()) samples_.emplace_back();
      sampler_.fill(first_sample + index, samples_[count]);
      targets += samples_[count++].targets();
    }
  });
  std::array<int64_t, 2> totals{targets, error.empty() ? 0 : 1};
  ranks_.all_reduce(totals);
  batch.targets = totals[0];
  batch.error = totals[1] == 0 ? "" : ranks_.first_nonempty(error);
  if (batch.error.empty()) batch.micro_batches.pack(std::span(samples_).first(count));
  return batch;
}

}  // namespace megatrain
