#include "io/checkpoint/snapshot.hpp"

#include "parallel/sharded_parameters.hpp"

namespace megatrain {
namespace {

Range share_of(const StateTensor& tensor) { return saved_elements(*tensor.shard); }

}  // namespace

Snapshot::Snapshot(Backend& backend, std::vector<StateTensor> tensors, Kind kind)
    : backend_(backend), tensors_(std::move(tensors)), kind_(kind) {
  int64_t total = 0;
  for (const StateTensor& tensor : tensors_) starts_.push_back(std::exchange(total, total + share_of(tensor).count));
  const int64_t held = kind == Kind::copy ? total : std::min(total, most_transfer_elements);
  host_ = Buffer(backend, DType::fp32, 1, held, Memory::staging);
}

int64_t Snapshot::bytes_of_copy(std::span<const StateTensor> tensors) {
  int64_t elements = 0;
  for (const StateTensor& tensor : tensors) elements += share_of(tensor).count;
  return elements * size_of(DType::fp32);
}

void Snapshot::take() {
  if (kind_ == Kind::in_place) return;
  for (size_t i = 0; i < tensors_.size(); ++i) fetch(i, share_of(tensors_[i]), host_->as<float>() + starts_[i]);
  backend_.synchronize();
}

TensorPart Snapshot::share(size_t tensor) const {
  const Slice& slice = *tensors_[tensor].shard->slice;
  return {slice.parameter.cols, slice.region, share_of(tensors_[tensor])};
}

const float* Snapshot::values(size_t tensor, Range elements) const {
  if (kind_ == Kind::copy)
    return host_->as<float>() + starts_[tensor] + (elements.first - share_of(tensors_[tensor]).first);
  fetch(tensor, elements, host_->as<float>());
  backend_.synchronize();
  return host_->as<float>();
}

void Snapshot::fetch(size_t tensor, Range elements, float* to) const {
  if (elements.count == 0) return;
  const StateTensor& from = tensors_[tensor];
  const Tensor source = from.data.elements({elements.first - from.shard->elements.first, elements.count});
  backend_.copy(source.data, to, source.bytes());
}

}  // namespace megatrain
