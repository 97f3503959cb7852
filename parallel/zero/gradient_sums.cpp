#include "parallel/zero/gradient_sums.hpp"

#include <utility>

#include "core/kernels/layer_kernels.hpp"

namespace megatrain {

void GradientSums::begin_step(int64_t micro_batches, Summed summed) {
  summed_ = summed;
  stream_.zero(gradients_.lasting());
  for (State& state : states_) state.uses_left = micro_batches;
}

void GradientSums::open(int bucket) {
  if (gradients_.kept(bucket) != Kept::passing) return;
  if (const std::optional before = std::exchange(occupants_[gradients_.room(bucket)], bucket)) {
    if (states_[*before].open) throw Failure("buckets {} and {} are open at once, and share a room", *before, bucket);
    collect(*before);
  }
  states_[bucket].open = true;
  stream_.zero(gradients_.whole(bucket));
}

void GradientSums::close(int bucket) {
  states_[bucket].open = false;
  if (buckets_[bucket].tied || summed_ == Summed::own_samples) return;
  const bool last = --states_[bucket].uses_left == 0;
  if (last || gradients_.kept(bucket) == Kept::passing) scatter(bucket);
  if (!last) return;
  finished_.push_back(bucket);
  // The newest scatter gets a layer's time before anything waits for it.
  if (links_.replicas.size() > 1) sum_over_replicas(links_.shards.size() > 1 ? 1 : 0);
}

Tensor GradientSums::own_range(int bucket) const {
  const Tensor whole = gradients_.whole(bucket);
  return whole.elements(Range{0, whole.size()}.part(links_.shards.rank(), links_.shards.size()));
}

void GradientSums::scatter(int bucket) {
  states_[bucket].scatter = links_.shards.reduce_scatter(stream_, gradients_.whole(bucket), own_range(bucket));
}

void GradientSums::collect(int bucket) {
  const std::optional<Ticket> ticket = std::exchange(states_[bucket].scatter, std::nullopt);
  if (!ticket) return;
  links_.shards.wait(stream_, *ticket);
  if (gradients_.kept(bucket) != Kept::passing) return;
  const auto in_rows = [](const Tensor& part) { return part.reshaped(part.size() / Bucket::granule, Bucket::granule); };
  const Tensor sum = in_rows(gradients_.own(bucket));
  launch(stream_, AddResidual{.branch = in_rows(own_range(bucket)), .residual = sum, .output = sum});
}

void GradientSums::sum_over_replicas(size_t spared) {
  const std::span due = std::span(finished_).first(finished_.size() - spared);
  for (const int bucket : due) {
    collect(bucket);
    last_replica_sum_ = links_.replicas.all_reduce(stream_, gradients_.own(bucket));
  }
  finished_.erase(finished_.begin(), finished_.begin() + std::ssize(due));
}

// The sums over tensor and tied ranks come last, so that whatever order the data ranks added in, their copies are
// equal.
void GradientSums::finish_step() {
  const auto for_each_held = [&](const auto& visit) {
    for (int bucket = 0; bucket < std::ssize(buckets_); ++bucket) {
      if (gradients_.kept(bucket) != Kept::nothing) visit(bucket);
    }
  };
  const bool local = summed_ == Summed::own_samples;
  for_each_held([&](int bucket) {
    if (local || !buckets_[bucket].tied) return;
    scatter(bucket);
    finished_.push_back(bucket);
  });
  sum_over_replicas(0);
  links_.replicas.wait(stream_, last_replica_sum_);

  const auto sums = [&](int bucket) { return local ? gradients_.whole(bucket) : gradients_.own(bucket); };
  Ticket last;
  for_each_held([&](int bucket) {  // tensor ranks each saw different rows
    const int64_t size = sums(bucket).size();
    const int64_t replicated = std::min(buckets_[bucket].replicated - (local ? 0 : links_.shards.rank() * size), size);
    if (replicated > 0) last = links_.tensor.all_reduce(stream_, sums(bucket).elements({0, replicated}));
  });
  links_.tensor.wait(stream_, last);
  for_each_held([&](int bucket) {
    if (buckets_[bucket].tied) links_.tied.wait(stream_, links_.tied.all_reduce(stream_, sums(bucket)));
  });
}

}  // namespace megatrain
