#include "parallel/micro_batches.hpp"

namespace megatrain {

void MicroBatches::pack(std::span<const Sample> samples) {
  lengths_.clear();
  int64_t tokens = 0;
  for (const Sample& sample : samples) {
    lengths_.push_back(static_cast<double>(sample.lengths().tokens()));
    tokens += sample.lengths().tokens();
  }
  const auto placed = balancer_.deal(lengths_, ceil_div(tokens, micro_tokens_), static_cast<double>(micro_tokens_));

  count_ = 0;
  for (size_t i = 0; i < placed.size(); ++i) {
    members_.push_back(&samples[placed[i].item]);
    if (i + 1 < placed.size() && placed[i + 1].bin == placed[i].bin) continue;
    if (count_ == staged_.size()) staged_.emplace_back(*backend_, *model_, micro_tokens_, tensor_rank_, tensor_size_);
    staged_[count_++].pack(members_);
    members_.clear();
  }
}

}  // namespace megatrain
