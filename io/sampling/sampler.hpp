#pragma once

#include "core/model/sample.hpp"

namespace megatrain {

/// The samples of one split, each a pure function of its number. Bad data gives an InputError on the calling rank
/// alone, before any id of it is handed out.
class Sampler {
 public:
  virtual ~Sampler() = default;

  /// The samples in one epoch.
  virtual int64_t size() const = 0;

  /// Training sample `number`, counted on through the epochs. `sample` keeps its memory.
  virtual void fill(int64_t number, Sample& sample) const = 0;
  virtual SampleLengths lengths(int64_t number) const = 0;

  /// Appends all of item `index`, below size(), for evaluation: in equal pieces if it is long, and the same for every
  /// seed.
  virtual void append_pieces(int64_t index, std::vector<Sample>& samples) const = 0;
};

}  // namespace megatrain
