#pragma once

#include <array>

#include "app/inference/input.hpp"
#include "app/inference/mutations.hpp"

namespace megatrain {

/// How much likelier a model finds variants of proteins than the wild types.
class MutationScorer {
 public:
  /// Without a `file` of variants it takes every substitution.
  MutationScorer(const InferenceJob& job, const std::optional<std::string>& file);

  Reading reading() const;
  /// Throws an InputError unless every variant fits the sequence.
  void check(const Input& input, const InputRecord& record) const;
  /// The round's lines, on rank 0. All its records are encoded.
  std::string score(Predictor& predictor, const Round& round) const;

 private:
  using Variants = std::span<const std::span<const Variant>>;  ///< of each record

  Range window_around(const InputRecord& record, int64_t first, int64_t last) const;
  std::vector<double> masked_marginals(Predictor& predictor, const Round& round, Variants variants) const;
  std::vector<double> likelihood_ratios(Predictor& predictor, const Round& round, Variants variants) const;

  const InferenceJob& job_;
  std::string file_;
  std::vector<Variant> listed_;
  std::array<int32_t, 26> letter_ids_{};  ///< from A on; -1 for those that the model lacks
};

}  // namespace megatrain
