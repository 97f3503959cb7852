#pragma once

#include "app/config/config.hpp"
#include "app/output/log.hpp"

namespace megatrain {

/// A run's corpora, and its three splits of them.
class RunData : Immovable {
 public:
  /// Also resolves data.valid_fraction.
  RunData(const Group& world, Config& config, Log& log);

  const DocumentSet& train() const { return train_; }
  const DocumentSet& valid() const { return valid_; }
  const DocumentSet& test() const { return test_; }
  MaskedSampler sampler(const DocumentSet& split) const { return {split, alphabet_, sampling_, seed_}; }

  const Alphabet& alphabet() const { return alphabet_; }
  /// The most tokens that a sample of any split can have.
  int64_t longest_sample() const;
  /// Tells whether two jobs have the same proteins in the same splits, wherever their files lie.
  std::string fingerprint() const;

 private:
  Alphabet alphabet_;
  SamplerConfig sampling_;
  RandomKey seed_;
  std::vector<std::unique_ptr<Corpus>> corpora_;
  DocumentSet train_, valid_, test_;
};

}  // namespace megatrain
