#include "parallel/sharded_parameters.hpp"

#include "core/kernels/layer_kernels.hpp"

namespace megatrain {

ShardedParameters::ShardedParameters(Backend& backend, ParameterTable& table, Communicator& tensor, Communicator& data,
                                     const Options& options)
    : backend_(backend), table_(table), tensor_(tensor), data_(data), sharded_(options.zero > 0) {
  const int parts = options.shards(data.size());
  table.lay_out(parts);
  weights_ = Buffer(backend, options.precision, 1, table.elements());
  if (options.training) gradients_ = Buffer(backend, DType::fp32, 1, table.elements());
  const bool own_masters = options.precision != DType::fp32;
  if (own_masters) masters_ = Buffer(backend, DType::fp32, 1, table.elements() / parts);
  table.bind(*weights_, *gradients_);
  gathers_.resize(table.buckets().size());

  for (const Slice& slice : table.slices()) {
    const Bucket& bucket = table.buckets()[slice.bucket];
    const Range own = own_part(bucket);
    const Range flat = Range{slice.offset, slice.region.size()}.overlap(own);
    const Range kept{bucket.elements.first / parts + own.overlap(flat).first - own.first, flat.count};
    const bool replicated = slice.parameter.split == Split::none;
    const int tensor_copies = replicated ? tensor.size() : 1;
    shards_.push_back({.slice = &slice,
                       .elements = {flat.first - slice.offset, flat.count},
                       .master = own_masters ? masters_->elements(kept) : weights_->elements(flat),
                       .weight = weights_->elements(flat),
                       .gradient = gradients_->elements(flat),
                       .copy = (sharded_ ? 0 : data.rank()) * tensor_copies + (replicated ? tensor.rank() : 0),
                       .copies = data.size() / parts * tensor_copies});
  }
}

Range ShardedParameters::own_part(const Bucket& bucket) const {
  return sharded_ ? bucket.elements.part(data_.rank(), data_.size()) : bucket.elements;
}

std::vector<StateTensor> ShardedParameters::state() const {
  std::vector<StateTensor> tensors;
  for (const Shard& shard : shards_) tensors.push_back({"model/" + shard.slice->parameter.name, &shard, shard.master});
  return tensors;
}

void ShardedParameters::initialize(RandomKey key) {
  for (const Shard& shard : shards_) {
    const Parameter& parameter = shard.slice->parameter;
    int64_t done = 0;
    for (const Rectangle& box : shard.slice->region.cover(shard.elements)) {
      launch(backend_,
             Initialize{.output = shard.master.elements({done, box.size()}).reshaped(box.rows.count, box.cols.count),
                        .first_row = box.rows.first,
                        .first_column = box.cols.first,
                        .distribution = parameter.initial,
                        .key = key.derive(parameter.name)});
      done += box.size();
    }
  }
}

void ShardedParameters::adopt_masters() {
  for (const Shard& shard : shards_) {
    if (shard.master && shard.master.data != shard.weight.data) launch(backend_, Convert{shard.master, shard.weight});
  }
  publish();
  settle();
}

void ShardedParameters::begin_step() {
  backend_.zero(*gradients_);
  unreduced_ = static_cast<int>(table_.buckets().size());
  reducing_ = false;
}

void ShardedParameters::acquire(int bucket) {
  data_.wait(backend_, gathers_[bucket]);
  data_.poll();
}

void ShardedParameters::gradients_ready(int bucket) {
  if (reducing_ && table_.buckets()[bucket].gradient_uses == 1 && bucket + 1 == unreduced_) reduce_down_to(bucket);
}

/// Always from the last bucket down, so that a rank without samples starts the same collectives as the others.
void ShardedParameters::reduce_down_to(int bucket) {
  while (unreduced_ > bucket) {
    const Bucket& next = table_.buckets()[--unreduced_];
    // Tensor ranks each saw different rows.
    tensor_.wait(backend_, tensor_.all_reduce(backend_, gradients_->elements(next.replicated)));
    const Tensor whole = gradients_->elements(next.elements);
    last_reduction_ = sharded_ ? data_.reduce_scatter(backend_, whole, gradients_->elements(own_part(next)))
                               : data_.all_reduce(backend_, whole);
  }
}

void ShardedParameters::finish_reduction() {
  reduce_down_to(0);
  data_.wait(backend_, last_reduction_);
}

void ShardedParameters::publish() {
  if (!sharded_) return;
  for (size_t i = 0; i < gathers_.size(); ++i) {
    const Bucket& bucket = table_.buckets()[i];
    gathers_[i] = data_.all_gather(backend_, weights_->elements(own_part(bucket)), weights_->elements(bucket.elements));
  }
}

}  // namespace megatrain
