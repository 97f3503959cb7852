#pragma once

#include "app/config/config.hpp"
#include "app/output/log.hpp"
#include "io/checkpoint/run_state.hpp"

namespace megatrain {

/// A run's corpora, and its three splits of them.
class RunData : Immovable {
 public:
  /// Also resolves data.valid_fraction.
  RunData(const Group& world, Config& config, Log& log);

  const Sampler& train() const { return samplers_[0]; }
  const Sampler& valid() const { return samplers_[1]; }
  const Sampler& test() const { return samplers_[2]; }
  /// Whether `split` is cut from the training files, and is not files of its own.
  bool is_held_out(const Sampler& split) const { return (&split == &valid() ? valid_ : test_).corpus == train_.corpus; }

  /// The most tokens that a sample of any split can have, source and input together.
  int64_t longest_sample() const;
  /// The most in one source or one input.
  int64_t longest_segment() const { return longest_sample(); }

  /// The start-up summary's lines about the data.
  void say_summary(Log& log, const Config& config) const;
  /// Sets what a checkpoint holds of the data: its tokenizers and its fingerprint.
  void describe(RunState& state) const;
  /// Tells whether two jobs have the same proteins in the same splits, wherever their files lie.
  std::string fingerprint() const;

 private:
  Alphabet alphabet_;
  SamplerConfig sampling_;
  RandomKey seed_;
  std::vector<std::unique_ptr<Corpus>> corpora_;
  DocumentSet train_, valid_, test_;
  std::vector<MaskedSampler> samplers_;
};

}  // namespace megatrain
