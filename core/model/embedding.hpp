#pragma once

#include <optional>

#include "core/model/norm.hpp"

namespace megatrain {

/// This tensor rank's rows of a matrix with one for each token id. They are padded for the head's GEMM.
struct TokenWeights {
  TokenWeights(const Blueprint& plan, const std::string& name, int64_t vocab);

  const Weight& weight;
  Range ids;
};

/// The name of the table that the embeddings and a tied head share.
constexpr const char* shared_token_table = "embedding/tokens/weight";

class Embedding {
 public:
  Embedding(const Blueprint& plan, Side side);

  /// In the order of their use.
  std::vector<int> buckets() const;

  struct Saved {
    Norm::Saved norm;
    Tensor d_sum;
  };

  Tensor forward(Pass& pass, Saved& saved) const;
  void backward_input(Pass& pass, Saved& saved, const Tensor& d_y) const;
  void backward_weights(Pass& pass, const Saved& saved) const;

 private:
  Side side_;
  TokenWeights tokens_;
  std::optional<int> bucket_;  ///< of the rest, if there is any
  const Weight* positions_ = nullptr;
  const Weight* types_ = nullptr;
  Range position_rows_;
  bool sinusoidal_;
  std::optional<Norm> norm_;
  Dropout dropout_;
};

}  // namespace megatrain
