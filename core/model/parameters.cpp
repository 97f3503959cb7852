#include "core/model/parameters.hpp"

#include <numeric>

namespace megatrain {
namespace {

Rectangle region_of(const Parameter& parameter, int tensor_rank, int tensor_size) {
  Rectangle region{{0, std::max<int64_t>(parameter.rows, 1)}, {0, parameter.cols}};
  if (parameter.split == Split::rows) region.rows = region.rows.part(tensor_rank, tensor_size);
  if (parameter.split == Split::columns) region.cols = region.cols.part(tensor_rank, tensor_size);
  return region;
}

}  // namespace

std::vector<Rectangle> Rectangle::cover(Range elements) const {
  std::vector<Rectangle> result;
  for (int64_t first = elements.first; first < elements.end();) {
    const int64_t column = first % cols.count;
    const int64_t left = elements.end() - first;
    const bool whole_rows = column == 0 && left >= cols.count;
    result.push_back({{rows.first + first / cols.count, whole_rows ? left / cols.count : 1},
                      {cols.first + column, std::min(left, cols.count - column)}});
    first += result.back().size();
  }
  return result;
}

int ParameterTable::open_bucket() {
  buckets_.emplace_back();
  return static_cast<int>(buckets_.size()) - 1;
}

const Weight& ParameterTable::declare_alone(const Parameter& matrix, int64_t row_multiple) {
  for (const Entry& entry : entries_) {
    if (slices_[entry.slices.first].parameter.name != matrix.name) continue;
    buckets_[entry.weight.bucket].tied = true;
    return entry.weight;
  }
  open_bucket();
  return declare({matrix}, row_multiple);
}

const Weight& ParameterTable::declare(const std::vector<Parameter>& parts, int64_t row_multiple) {
  const int bucket = static_cast<int>(buckets_.size()) - 1;
  const Range indices{std::ssize(slices_), std::ssize(parts)};
  const auto shape_on = [&](int rank) {
    int64_t size = 0;
    for (const Parameter& part : parts) size += region_of(part, rank, tensor_size_).size();
    const int64_t cols = parts.front().is_matrix() ? region_of(parts.front(), rank, tensor_size_).cols.count : size;
    return Tensor{nullptr, DType::fp32, round_up(size == 0 ? 1 : size / cols, row_multiple), cols};
  };
  for (const Parameter& part : parts) slices_.push_back({part, region_of(part, tensor_rank_, tensor_size_), bucket});
  const Tensor shape = shape_on(tensor_rank_);
  entries_.push_back({{shape, shape, bucket}, indices, parts.front().split == Split::none, shape_on(0).size()});
  return entries_.back().weight;
}

void ParameterTable::lay_out(int shards) {
  for (Bucket& bucket : buckets_) bucket.size = 0;
  for (const bool replicated : {true, false}) {
    for (const Entry& entry : entries_) {
      if (entry.replicated != replicated) continue;
      Bucket& bucket = buckets_[entry.weight.bucket];
      int64_t next = bucket.size;
      for (Slice& slice : std::span(slices_).subspan(entry.slices.first, entry.slices.count)) {
        slice.offset = next;
        next += slice.region.size();
      }
      bucket.size += round_up(entry.room, Bucket::granule);
      if (replicated) bucket.replicated = bucket.size;
    }
  }
  for (Bucket& bucket : buckets_) bucket.size = round_up(bucket.size, Bucket::granule * shards);
}

void ParameterTable::bind(FunctionRef<std::pair<Tensor, Tensor>(int bucket)> memory_of) {
  for (Entry& entry : entries_) {
    const Tensor shape = entry.weight.value;
    const auto within = [&](const Tensor& memory) {
      if (!memory) return Tensor{nullptr, memory.dtype, shape.rows, shape.cols};
      return memory.elements({slices_[entry.slices.first].offset, shape.size()}).reshaped(shape.rows, shape.cols);
    };
    const auto [values, gradients] = memory_of(entry.weight.bucket);
    entry.weight.value = within(values);
    entry.weight.gradient = within(gradients);
  }
}

void ParameterTable::for_each_weight(FunctionRef<void(Weight&, std::span<const Slice>)> visit) {
  for (Entry& entry : entries_) visit(entry.weight, std::span(slices_).subspan(entry.slices.first, entry.slices.count));
}

int64_t ParameterTable::logical_size() const {
  return std::accumulate(slices_.begin(), slices_.end(), int64_t{0},
                         [](int64_t sum, const Slice& slice) { return sum + slice.parameter.size(); });
}

}  // namespace megatrain
