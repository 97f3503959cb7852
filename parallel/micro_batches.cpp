#include "parallel/micro_batches.hpp"

#include <array>

namespace megatrain {
namespace {

int64_t bins_of(std::span<const Balancer::Placed> placed) { return placed.empty() ? 0 : placed.back().bin + 1; }

}  // namespace

std::span<const Balancer::Placed> MicroBatches::deal(int64_t bins) {
  return balancer_.deal(lengths_, bins, static_cast<double>(config_->micro_tokens));
}

void MicroBatches::pack(std::span<const Sample> samples) {
  lengths_.clear();
  int64_t tokens = 0;
  for (const Sample& sample : samples) {
    lengths_.push_back(static_cast<double>(sample.lengths().tokens()));
    tokens += sample.lengths().tokens();
  }
  const int64_t fewest = ceil_div(tokens, config_->micro_tokens);
  std::array most{bins_of(deal(fewest)), static_cast<int64_t>(samples.size())};
  grid_->data.all_reduce(most, Reduce::max);
  count_ = std::min(round_up(most[0], config_->layout.pipeline_shape(true).round()), most[1]);

  auto placed = deal(count_);
  if (bins_of(placed) > count_) placed = deal(fewest);  // a start with more bins can end with more
  for (int64_t bin = 0; bin < count_; ++bin) {
    members_.clear();
    for (; !placed.empty() && placed.front().bin == bin; placed = placed.subspan(1))
      members_.push_back(&samples[placed.front().item]);
    if (bin == std::ssize(staged_))
      staged_.emplace_back(*backend_, config_->model, config_->micro_tokens, grid_->tensor.rank(),
                           grid_->tensor.size());
    staged_[bin].pack(members_);
  }
}

}  // namespace megatrain
