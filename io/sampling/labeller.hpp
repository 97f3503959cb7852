#pragma once

#include "core/model/sample.hpp"
#include "core/random.hpp"
#include "io/sampling/sampler_config.hpp"
#include "io/tokenizer/tokenizer.hpp"

namespace megatrain {

/// The objective: it turns a sample's tokens into its input and its labels.
class Labeller {
 public:
  /// Names one mask: the function, the sample, and the position of its first token.
  struct MaskKey {
    RandomKey key;
    int64_t sample = 0, position = 0;
  };

  /// `tokenizer` may be null.
  Labeller(const ModelConfig& model, const Tokenizer* tokenizer, const SamplerConfig& config);

  bool is_masked() const { return objective_ == Objective::masked; }
  /// The tokens that a sample reads beyond its inputs: a causal model's last label.
  int64_t lookahead() const { return objective_ == Objective::causal ? 1 : 0; }
  /// The inputs that come of so many tokens. Too few for a label give one input without one.
  int64_t inputs(int64_t tokens) const { return std::max<int64_t>(tokens - lookahead(), 1); }

  /// The tokens are in `sample.input`.
  void label(Sample& sample, const MaskKey& mask_key) const;

 private:
  void mask(Sample& sample, const MaskKey& mask_key) const;

  Objective objective_;
  SpecialIds special_;
  SamplerConfig config_;
  std::vector<bool> is_special_;   ///< masked: [vocab]
  std::vector<int32_t> drawable_;  ///< masked: the tokenizer's other ids
};

}  // namespace megatrain
