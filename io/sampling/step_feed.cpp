#include "io/sampling/step_feed.hpp"

#include "core/model/cost.hpp"

namespace megatrain {

StepFeed::StepFeed(const Group& data_ranks, const Sampler& sampler, const Replica& replica, int64_t sequences)
    : ranks_(data_ranks),
      sampler_(sampler),
      model_(replica.config().model),
      share_(sequences, {data_ranks.rank(), data_ranks.size()}),
      table_(data_ranks.split(share_.table())),
      batches_{StepBatch{replica.make_micro_batches()}, StepBatch{replica.make_micro_batches()}},
      costs_(round_up(share_.samples().count, table_.size())) {}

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

  const int64_t first = first_sample + share_.samples().first;
  const Range looked_up = share_.looked_up();
  attempt([&] {
    for (int64_t i = looked_up.first; i < looked_up.end(); ++i)
      costs_[i] = forward_flops(model_, sampler_.lengths(first + i));
  });
  table_.all_gather(costs_);

  const auto own = share_.own(balancer_.deal(std::span(costs_).first(share_.samples().count), table_.size()));
  if (samples_.size() < own.size()) samples_.resize(own.size());
  attempt([&] {
    for (size_t i = 0; i < own.size(); ++i) sampler_.fill(first + own[i].item, samples_[i]);
  });
  std::array<double, 4> totals{};
  auto& [tokens, targets, flops, errors] = totals;
  for (size_t i = 0; i < own.size(); ++i) {
    tokens += static_cast<double>(samples_[i].lengths().tokens());
    targets += static_cast<double>(samples_[i].targets());
    flops += costs_[own[i].item];
  }
  errors = error.empty() ? 0 : 1;
  ranks_.all_reduce(totals);
  batch.tokens = static_cast<int64_t>(tokens);
  batch.targets = static_cast<int64_t>(targets);
  batch.forward_flops = flops;
  batch.error = errors == 0 ? "" : ranks_.first_nonempty(error);
  if (batch.error.empty()) batch.micro_batches.pack(std::span(samples_).first(own.size()));
  return batch;
}

}  // namespace megatrain
