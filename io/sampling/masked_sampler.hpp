#pragma once

#include "core/random.hpp"
#include "io/sampling/document_set.hpp"
#include "io/sampling/sampler.hpp"
#include "io/tokenizer/alphabet.hpp"

namespace megatrain {

struct SamplerConfig {
  int64_t seq_len = 0;  ///< with the two special tokens
  double mask_rate = 0;
  bool shuffle = true;

  int64_t most_residues() const { return seq_len - 2; }
};

/// The masked language model's samples of one split, each a pure function of its number.
class MaskedSampler final : public Sampler {
 public:
  MaskedSampler(const DocumentSet& documents, const Alphabet& alphabet, const SamplerConfig& config, RandomKey seed);

  int64_t size() const override { return documents_.size(); }

  /// Training sample `number`: a document of that epoch's order, with a fresh crop and fresh masks.
  void fill(int64_t number, Sample& sample) const override;
  SampleLengths lengths(int64_t number) const override;

  /// Appends all of document `index` for evaluation, in equal pieces if it is long. Its masks are always the same.
  void append_pieces(int64_t index, std::vector<Sample>& samples) const override;

 private:
  int64_t document_of(int64_t number) const;
  void mask(int64_t document, Range residues, RandomKey key, uint64_t stream, Sample& sample) const;

  DocumentSet documents_;
  const Alphabet& alphabet_;
  SamplerConfig config_;
  RandomKey order_key_, crop_key_, mask_key_;
  std::vector<int64_t> kept_before_;  ///< unshuffled: for each held-out document, the number of ours before it
};

}  // namespace megatrain
