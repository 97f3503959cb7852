#pragma once

#include "core/backend/memory.hpp"
#include "core/model/model_config.hpp"

namespace megatrain {

/// Radians a position, by which elements `index` and `index` + head_size / 2 of a head turn.
float rotary_frequency(const ModelConfig& model, int64_t index);

/// The positions that are not learned, for sequences of up to `longest` tokens. They are fp32 in every precision, and
/// their angles are rounded as PyTorch rounds them.
class PositionTable {
 public:
  PositionTable(Backend& backend, const ModelConfig& model, int64_t longest);

  /// Rotary: see Rotate. Sinusoidal: [longest, hidden]. Learned: absent.
  const Tensor& operator*() const { return *table_; }

 private:
  Buffer table_;
};

}  // namespace megatrain
