#include "core/model/parameters.hpp"

#include <numeric>

namespace megatrain {
namespace {

constexpr int64_t aligned_elements = 128;  // 256 bytes of a 16-bit type, as cuBLASLt likes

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
  buckets_.emplace_back().gradient_uses = 1;
  return static_cast<int>(buckets_.size()) - 1;
}

const Weight& ParameterTable::declare_alone(const Parameter& matrix, int64_t row_multiple) {
  for (const Entry& entry : entries_) {
    if (slices_[entry.slices.first].parameter.name != matrix.name) continue;
    ++buckets_[entry.weight.bucket].gradient_uses;
    return entry.weight;
  }
  open_bucket();
  return declare({matrix}, row_multiple);
}

const Weight& ParameterTable::declare(const std::vector<Parameter>& parts, int64_t row_multiple) {
  const int bucket = static_cast<int>(buckets_.size()) - 1;
  const Range indices{std::ssize(slices_), std::ssize(parts)};
  int64_t size = 0;
  for (const Parameter& part : parts) {
    Rectangle region{{0, std::max<int64_t>(part.rows, 1)}, {0, part.cols}};
    if (part.split == Split::rows) region.rows = region.rows.part(tensor_rank_, tensor_size_);
    if (part.split == Split::columns) region.cols = region.cols.part(tensor_rank_, tensor_size_);
    slices_.push_back({part, region, bucket});
    size += region.size();
  }
  const int64_t cols = parts.front().is_matrix() ? slices_.back().region.cols.count : size;
  const Tensor shape{nullptr, DType::fp32, round_up(size == 0 ? 1 : size / cols, row_multiple), cols};
  entries_.push_back({{shape, shape, bucket}, indices, parts.front().split == Split::none});
  return entries_.back().weight;
}

void ParameterTable::lay_out(int shards) {
  int64_t offset = 0;
  const auto place = [&](int bucket, bool replicated) {
    for (const Entry& entry : entries_) {
      if (entry.weight.bucket != bucket || entry.replicated != replicated) continue;
      int64_t next = offset;
      for (Slice& slice : std::span(slices_).subspan(entry.slices.first, entry.slices.count)) {
        slice.offset = next;
        next += slice.region.size();
      }
      offset += round_up(entry.weight.value.size(), aligned_elements);
    }
  };
  for (int bucket = 0; bucket < std::ssize(buckets_); ++bucket) {
    const int64_t first = offset;
    place(bucket, true);
    buckets_[bucket].replicated = {first, offset - first};
    place(bucket, false);
    buckets_[bucket].elements = {first, round_up(offset - first, aligned_elements * shards)};
    offset = buckets_[bucket].elements.end();
  }
}

void ParameterTable::bind(const Tensor& values, const Tensor& gradients) {
  for (Entry& entry : entries_) {
    const Tensor shape = entry.weight.value;
    const Range range{slices_[entry.slices.first].offset, shape.size()};
    entry.weight.value = values.elements(range).reshaped(shape.rows, shape.cols);
    entry.weight.gradient = gradients.elements(range).reshaped(shape.rows, shape.cols);
  }
}

int64_t ParameterTable::logical_size() const {
  return std::accumulate(slices_.begin(), slices_.end(), int64_t{0},
                         [](int64_t sum, const Slice& slice) { return sum + slice.parameter.size(); });
}

}  // namespace megatrain
