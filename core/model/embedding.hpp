#pragma once

#include <optional>

#include "core/model/norm.hpp"

namespace megatrain {

/// The token table, which the embedding and the head share. Its rows are padded for the head's GEMM.
const Weight& declare_token_table(const Blueprint& plan);

class Embedding {
 public:
  explicit Embedding(const Blueprint& plan);

  struct Saved {
    Norm::Saved norm;
    Tensor d_sum;
  };

  Tensor forward(Pass& pass, Saved& saved) const;
  void backward_input(Pass& pass, Saved& saved, const Tensor& d_y) const;
  void backward_weights(Pass& pass, const Saved& saved) const;

 private:
  const Weight& tokens_;
  int bucket_;
  const Weight* positions_ = nullptr;
  const Weight* types_ = nullptr;
  Range position_rows_;
  std::optional<Norm> norm_;
  Dropout dropout_;
};

}  // namespace megatrain
