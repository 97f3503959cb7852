#pragma once

#include "core/backend/memory.hpp"
#include "io/checkpoint/tensor_io.hpp"

namespace megatrain {

/// The elements that this rank writes to a checkpoint. Ranks that hold the same ones share them out.
class Snapshot : Immovable {
 public:
  enum class Kind : uint8_t {
    copy,     ///< all in host memory, as of the last `take`; any thread may read it
    in_place  ///< fetched from the back end a piece at a time
  };

  /// Throws OutOfMemory if the host refuses the memory.
  Snapshot(Backend& backend, std::vector<StateTensor> tensors, Kind kind);
  static int64_t bytes_of_copy(std::span<const StateTensor> tensors);

  void take();

  const std::vector<StateTensor>& tensors() const { return tensors_; }
  /// This rank's whole share of a tensor.
  TensorPart share(size_t tensor) const;
  /// The values of at most `most_transfer_elements` of that share, valid until the next call.
  const float* values(size_t tensor, Range elements) const;

 private:
  void fetch(size_t tensor, Range elements, float* to) const;

  Backend& backend_;
  std::vector<StateTensor> tensors_;
  Kind kind_;
  std::vector<int64_t> starts_;  ///< of each share in a copy
  Buffer host_;
};

}  // namespace megatrain
