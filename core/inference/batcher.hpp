#pragma once

#include <functional>
#include <span>

#include "core/model/sample.hpp"

namespace megatrain {

/// Collects samples, and hands them on in order, in batches of at most `most_tokens`. A longer one goes alone.
class Batcher {
 public:
  Batcher(int64_t most_tokens, std::function<void(std::span<const Sample>)> run)
      : most_tokens_(most_tokens), run_(std::move(run)) {}

  void add(Sample sample) {
    if (tokens_ + sample.lengths().tokens() > most_tokens_) flush();
    tokens_ += sample.lengths().tokens();
    samples_.push_back(std::move(sample));
  }
  void flush() {
    if (!samples_.empty()) run_(samples_);
    samples_.clear();
    tokens_ = 0;
  }

 private:
  int64_t most_tokens_;
  std::function<void(std::span<const Sample>)> run_;
  std::vector<Sample> samples_;
  int64_t tokens_ = 0;
};

}  // namespace megatrain
