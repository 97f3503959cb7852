#include "core/inference/passing_weights.hpp"

namespace megatrain {

Shard whole_shard(const Slice& slice, const Tensor& memory, int64_t offset, int copy, int copies) {
  const Tensor values = memory.elements({offset, slice.region.size()});
  return {&slice, {0, values.cols}, values, values, {}, copy, copies};
}

PassingWeights::PassingWeights(Backend& host, ParameterTable& table, DType precision, WeightSource source)
    : source_(std::move(source)), copied_(table.buckets().size()) {
  std::vector<Arena> plans(copied_.size());
  table.for_each_weight([&](Weight& weight, std::span<const Slice> slices) {
    weight.value.dtype = precision;
    const bool is_matrix = slices.front().parameter.is_matrix();
    const WeightSource::Loan loan = is_matrix ? source_.lend(slices, weight.value) : WeightSource::Loan{};
    if (loan.values) {
      weight.value.data = const_cast<void*>(loan.values.get());  // NOLINT(cppcoreguidelines-pro-type-const-cast)
      weight.by_columns = loan.by_columns;
      loans_.push_back(loan);
    } else {
      copied_[weight.bucket].emplace_back(&weight, slices);
      plans[weight.bucket].take_like(weight.value);
    }
  });
  // A layer holds at most two buckets at once.
  memory_ = Buffer(host, DType::byte, 2, std::ranges::max(plans, {}, &Arena::peak).peak());
  arena_ = Arena(memory_->data, memory_->bytes());
}

void PassingWeights::acquire(int bucket) {
  ++held_;
  std::vector<Shard> shards;
  for (const auto& [weight, slices] : copied_[bucket]) {
    weight->value = arena_.take_like(weight->value);
    for (const Slice& slice : slices)
      shards.push_back(whole_shard(slice, weight->value, slice.offset - slices.front().offset));
  }
  source_.fill(shards);
}

void PassingWeights::release(int /*bucket*/) {
  if (--held_ == 0) arena_.rewind();
}

}  // namespace megatrain
