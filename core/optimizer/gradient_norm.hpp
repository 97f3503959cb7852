#pragma once

#include "core/kernels/layer_kernels.hpp"
#include "core/optimizer/chunk_table.hpp"

namespace megatrain {

/// Measures some of a rank's gradient.
class GradientNorm {
 public:
  GradientNorm(Backend& backend, std::span<const Tensor> gradients) {
    std::vector<GradientChunk> chunks;
    for (const Tensor& gradient : gradients) {
      for_each_chunk({0, gradient.size()}, [&](Range range) {
        chunks.push_back({gradient.elements(range).as<float>(), range.count});
      });
    }
    chunks_ = {backend, chunks};
    squares_ = Buffer(backend, DType::fp32, 1, std::ssize(chunks));
  }

  /// `total` is fp64 [1].
  void add_squared(Stream& stream, const Tensor& total) const {
    launch(stream, SquareGradients{*chunks_, *squares_});
    launch(stream, AddToTotal{*squares_, total});
  }

 private:
  TableBuffer<GradientChunk> chunks_;
  Buffer squares_;
};

}  // namespace megatrain
