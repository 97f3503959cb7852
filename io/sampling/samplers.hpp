#pragma once

#include "io/sampling/document_set.hpp"
#include "io/sampling/labeller.hpp"
#include "io/sampling/sampler.hpp"
#include "io/sampling/token_stream.hpp"

// The three ways to cut one corpus into samples.
namespace megatrain {

/// What they all work with.
struct SampleMaker {
  SampleMaker(TokenStream tokens, const Labeller& objective, const SamplerConfig& settings, RandomKey seed);

  /// The most tokens that one sample reads.
  int64_t most_tokens() const { return config.seq_len + labeller->lookahead(); }
  /// Makes a sample of the tokens in `sample.input`, which start at `first` in the stream.
  void finish(int64_t first, const Labeller::MaskKey& key, Sample& sample) const;

  TokenStream stream;
  const Labeller* labeller;
  SamplerConfig config;
  RandomKey order_key, crop_key, mask_key;
  RandomKey evaluation_key;  ///< without the seed, so that runs with different seeds are scored on the same targets
};

/// A document a sample. A long one gets a fresh crop each epoch.
class DocumentSampler final : public Sampler {
 public:
  DocumentSampler(SampleMaker maker, const DocumentSet& documents);

  int64_t size() const override { return order_.set().size(); }
  void fill(int64_t number, Sample& sample) const override;
  SampleLengths lengths(int64_t number) const override;
  void append_pieces(int64_t index, std::vector<Sample>& samples) const override;

 private:
  /// The tokens of a document that can be cropped: all but its `leading_` and `trailing_`.
  int64_t body(int64_t document) const;
  void make(int64_t document, Range part, RandomKey key, int64_t number, Sample& sample) const;

  SampleMaker maker_;
  DocumentOrder order_;
  /// Masked samples keep their special tokens at both ends. Causal ones must not, as a crop's end is not the text's.
  int64_t leading_, trailing_, most_body_;
};

/// Fixed cuts of a range of the stream. A causal window's last label is the next one's first input.
class WindowSampler final : public Sampler {
 public:
  /// What is left after the last whole window is one too if `keep_rest`, or if there is no other.
  WindowSampler(SampleMaker maker, Range tokens, bool keep_rest);

  int64_t size() const override { return size_; }
  void fill(int64_t number, Sample& sample) const override;
  SampleLengths lengths(int64_t number) const override;
  void append_pieces(int64_t index, std::vector<Sample>& samples) const override;

 private:
  int64_t index_of(int64_t number) const;
  Range window(int64_t index) const;
  void make(int64_t index, RandomKey key, int64_t number, Sample& sample) const;

  SampleMaker maker_;
  Range tokens_;
  int64_t size_ = 0;
};

/// A source and its target a sample. Pieces of the two would not correspond, so a long side loses its end.
class PairSampler final : public Sampler {
 public:
  PairSampler(SampleMaker maker, const DocumentSet& documents, TokenStream source);

  int64_t size() const override { return order_.set().size(); }
  void fill(int64_t number, Sample& sample) const override;
  SampleLengths lengths(int64_t number) const override;
  void append_pieces(int64_t index, std::vector<Sample>& samples) const override;

 private:
  void make(int64_t document, Sample& sample) const;

  SampleMaker maker_;
  DocumentOrder order_;
  TokenStream source_;
};

}  // namespace megatrain
