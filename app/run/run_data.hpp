#pragma once

#include "app/run/vocabulary.hpp"
#include "io/checkpoint/run_state.hpp"
#include "io/sampling/blend.hpp"
#include "io/sampling/source.hpp"

namespace megatrain {

/// A run's corpora, and its three splits of them.
class RunData : Immovable {
 public:
  /// Also resolves the keys that depend on the data: the tokenizers, the vocabulary, the special ids, data.samples and
  /// data.valid_fraction. Converting a corpus needs a live `Threads`.
  RunData(const Group& world, Config& config, Log& log);

  const Sampler& train() const { return *splits_[train_split].blend; }
  const Sampler& valid() const { return *splits_[valid_split].blend; }
  const Sampler& test() const { return *splits_[test_split].blend; }
  /// Whether any of the valid or test split is cut from the training files.
  bool is_held_out(const Sampler& split) const {
    return splits_[&split == &valid() ? valid_split : test_split].is_held_out;
  }

  /// The most tokens that a sample of any split can have, source and input together.
  int64_t longest_sample() const { return longest_.tokens(); }
  /// The most in one source or one input.
  int64_t longest_segment() const { return std::max(longest_.input, longest_.source); }

  /// The start-up summary's lines about the data.
  void say_summary(Log& log, const Config& config) const;
  /// Notes the keys that were set, and that this data has no use for.
  void say_idle_keys(Log& log, const Config& config) const;
  /// Sets what a checkpoint holds of the data: its tokenizers and its fingerprint.
  void describe(RunState& state) const;
  /// Tells whether two jobs have the same documents in the same splits, wherever their files lie.
  std::string fingerprint() const;

 private:
  struct Part {
    const DataInput* input;
    Source source;
  };
  struct SplitData {
    std::vector<Part> parts;
    std::optional<Blend> blend;  ///< of the parts
    bool is_held_out = false;
  };

  void open_corpora(const Group& world, const Config& config, Log& log);
  TokenStream make_stream(const Group& world, const Config& config, const SurveyedCorpus& opened);
  void make_parts(const Group& world, Config& config);
  void hold_out(Config& config);
  void make_blend(DataSplit split, const Config& config);
  void say_overlong(Log& log, const Config& config, DataSplit split) const;

  std::vector<DataInput> inputs_;
  std::vector<SurveyedCorpus> corpora_;  ///< of the inputs' sides in order, with the synthetic ones last
  std::optional<Labeller> labeller_;
  std::array<SplitData, 3> splits_;
  SampleLengths longest_;
  std::string tokenizers_;  ///< their description
};

}  // namespace megatrain
