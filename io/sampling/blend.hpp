#pragma once

#include <memory>
#include <span>

#include "io/sampling/sampler.hpp"

namespace megatrain {

/// Which source each sample number falls to. The sources are the leaves of a Huffman tree of their weights, and each
/// fork hands its samples to its two branches as evenly as whole numbers allow. A fork's rounding reaches a source
/// only in proportion to the source's part of that branch, so the errors sum to about two samples at any depth.
class Interleaving {
 public:
  struct Pick {
    size_t source;
    int64_t number;  ///< how many samples the source gave before
  };

  /// Weights are positive, and sum to less than 2^62.
  Interleaving(std::span<const int64_t> weights, std::span<const int64_t> sizes);

  Pick repeating(int64_t number) const { return pick(number, false); }
  /// The same, except that a source drops out when it is used up. `index` is below the sum of the sizes.
  Pick once_each(int64_t index) const { return pick(index, true); }

 private:
  struct Node {
    int64_t weight = 0, size = 0;
    size_t left = 0, right = 0;
  };
  Pick pick(int64_t number, bool once) const;

  size_t sources_;
  std::vector<Node> nodes_;  ///< the sources, then the forks, with the root last
};

/// Several sources as one split. Each goes through its own epochs, and an epoch of the blend is as many samples as
/// they have together.
class Blend final : public Sampler {
 public:
  /// Without `weights` the sources weigh as their sizes, so that an epoch has every sample once. Unless `shuffle`,
  /// they then come one after another. No source is empty.
  Blend(std::vector<std::unique_ptr<Sampler>> sources, std::span<const double> weights, bool shuffle);

  int64_t size() const override { return starts_.back(); }
  void fill(int64_t number, Sample& sample) const override;
  SampleLengths lengths(int64_t number) const override;
  void append_pieces(int64_t index, std::vector<Sample>& samples) const override;

  const Sampler& source(size_t index) const { return *sources_[index]; }
  /// The part of the samples that a source gives, in the long run.
  double share(size_t index) const;

 private:
  Interleaving::Pick pick(int64_t number) const;

  std::vector<std::unique_ptr<Sampler>> sources_;
  std::vector<int64_t> sizes_, starts_, weights_;
  Interleaving interleaving_;
  bool in_turn_;
};

}  // namespace megatrain
