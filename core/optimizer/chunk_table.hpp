#pragma once

#include <vector>

#include "core/backend/memory.hpp"
#include "core/kernels/optimizer_kernels.hpp"

namespace megatrain {

/// Calls `visit(Range)` for each chunk of `elements`.
template <class Visit>
void for_each_chunk(Range elements, const Visit& visit) {
  for (int64_t i = 0; i * most_chunk_elements < elements.count; ++i) visit(elements.chunk(i, most_chunk_elements));
}

/// Owns a Table.
template <class Entry>
class TableBuffer {
 public:
  TableBuffer() = default;
  TableBuffer(Backend& backend, const std::vector<Entry>& entries)
      : bytes_(Buffer::upload<Entry>(backend, DType::byte, entries)), count_(std::ssize(entries)) {}

  Table<Entry> operator*() const { return {bytes_->as<Entry>(), count_}; }

 private:
  Buffer bytes_;
  int64_t count_ = 0;
};

/// Turns `rows` numbers a chunk into as many a tensor.
class TensorSums {
 public:
  TensorSums() = default;
  /// A tensor's chunks are consecutive. It may have none.
  template <class Chunk>
  TensorSums(Backend& backend, const std::vector<Chunk>& chunks, int64_t tensors, int64_t rows)
      : by_chunk_(backend, DType::fp32, rows, std::ssize(chunks)), by_tensor_(backend, DType::fp32, rows, tensors) {
    std::vector<Range> ranges(tensors);
    for (int64_t i = 0; i < std::ssize(chunks); ++i) {
      Range& range = ranges[chunks[i].tensor];
      if (range.count++ == 0) range.first = i;
    }
    ranges_ = {backend, ranges};
  }

  /// fp32 [rows, chunks]. It starts as zeros.
  const Tensor& by_chunk() const { return *by_chunk_; }
  /// Gives fp32 [rows, tensors].
  const Tensor& sum(Stream& stream) const {
    launch(stream, SumByTensor{*ranges_, *by_chunk_, *by_tensor_});
    return *by_tensor_;
  }

 private:
  Buffer by_chunk_, by_tensor_;
  TableBuffer<Range> ranges_;
};

}  // namespace megatrain
