#pragma once

#include "core/model/linear.hpp"

namespace megatrain {

/// What lies between an attention's projections and the residual sum: this tensor rank's heads, and the output layer.
class Heads {
 public:
  /// `site` is that of AttentionMemory, or negative in an encoder.
  Heads(const Blueprint& plan, const std::string& name, AttentionMask mask, int site);

  int64_t query_width() const { return heads_.count * size_; }
  int64_t key_width() const { return kv_heads_ * size_; }

  struct Saved {
    Attention attention;
    Linear::Saved output;
  };

  /// `attention` comes with its segments and its query; `keys_and_values` lie side by side.
  Tensor forward(Pass& pass, Saved& saved, const Skip& skip, Attention attention, const Tensor& keys_and_values) const;
  /// Fills in the last two.
  void backward_input(Pass& pass, Saved& saved, const Tensor& d_y, const Tensor& d_query,
                      const Tensor& d_keys_and_values) const;
  void backward_weights(Pass& pass, const Saved& saved) const { output_.backward_weights(pass, saved.output); }

 private:
  Tensor half(const Tensor& pair, int index) const {
    return pair ? pair.column_range({index * key_width(), key_width()}) : pair;
  }

  RowParallelLinear output_;
  Range heads_;
  int64_t kv_heads_;
  int64_t size_;
  float scale_;
  AttentionMask mask_;
  Dropout dropout_;
  int site_;
};

class SelfAttention {
 public:
  SelfAttention(const Blueprint& plan, const std::string& name, AttentionMask mask, int site);

  struct Saved {
    Linear::Saved projection;
    Heads::Saved heads;
    Tensor positions;
  };

  Tensor forward(Pass& pass, Saved& saved, const Tensor& x, const Skip& skip, const PackedTokens& tokens) const;
  Tensor backward_input(Pass& pass, Saved& saved, const Tensor& d_y, const Tensor& d_skip) const;
  void backward_weights(Pass& pass, const Saved& saved) const;

 private:
  Tensor query(const Tensor& packed) const { return packed.column_range({0, heads_.query_width()}); }
  Tensor keys_and_values(const Tensor& packed) const {
    return packed.column_range({heads_.query_width(), 2 * heads_.key_width()});
  }
  void rotate(Pass& pass, const Saved& saved, const Tensor& packed, bool inverse) const;

  ColumnParallelLinear projection_;
  Heads heads_;
  bool rotary_;
};

/// A decoder's queries on the encoder's output.
class CrossAttention {
 public:
  CrossAttention(const Blueprint& plan, const std::string& name, int site);

  struct Saved {
    Linear::Saved query, keys_and_values;
    Heads::Saved heads;
  };

  Tensor forward(Pass& pass, Saved& saved, const Tensor& x, const Skip& skip, const Tensor& encoded) const;
  /// Also adds to `d_encoded`.
  Tensor backward_input(Pass& pass, Saved& saved, const Tensor& d_y, const Tensor& d_skip,
                        const Tensor& d_encoded) const;
  void backward_weights(Pass& pass, const Saved& saved) const;

 private:
  ColumnParallelLinear query_, keys_and_values_;
  Heads heads_;
};

}  // namespace megatrain
