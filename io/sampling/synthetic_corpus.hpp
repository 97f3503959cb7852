#pragma once

#include <fmt/format.h>

#include "io/corpus/corpus.hpp"
#include "io/sampling/permutation.hpp"

namespace megatrain {

/// Ready samples of one length, with uniform random ids, for timing.
class SyntheticCorpus final : public Corpus {
 public:
  SyntheticCorpus(int64_t length, int64_t vocab, RandomKey key) : key_(key) {
    constexpr int64_t documents = 1 << 20;
    name_ = "synthetic";
    facts_ = {.origin = CorpusFormat::tfrecord,
              .documents = documents,
              .tokens = documents * length,
              .longest = length,
              .max_id = vocab - 1,
              .fingerprint = key.bits};
  }

  Range document(int64_t index) const override { return {index * facts_.longest, facts_.longest}; }
  void read(int64_t first, std::span<int32_t> ids) const override {
    for (int32_t& id : ids) id = static_cast<int32_t>(below(draw(key_, first++, 0, 0).v[0], facts_.max_id + 1));
  }
  std::string where(int64_t index) const override { return fmt::format("{}: sample {}", name_, index); }

 private:
  RandomKey key_;
};

}  // namespace megatrain
