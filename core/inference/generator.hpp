#pragma once

#include "core/inference/key_value_cache.hpp"
#include "core/inference/predictor.hpp"
#include "core/inference/search.hpp"

namespace megatrain {

/// Completes prompts with a causal or seq2seq model, many at a time.
class Generator {
 public:
  Generator(Predictor& predictor, Decoding decoding);

  /// One for each prompt. `progress` gets the share of the work that is done.
  std::vector<Completion> complete(std::span<const Prompt> prompts, FunctionRef<void(double)> progress);

 private:
  struct Job {
    Search search;
    std::vector<int32_t> source_slots{};
    Range spare_slots{};
  };

  int64_t most_slots(const Prompt& prompt) const;
  int32_t take_slot(Job& job);
  /// Runs whole prompts, and chooses their first tokens.
  void begin(std::span<Job> jobs, std::span<const Sample> samples);
  /// Runs the last token of each live hypothesis, and chooses the next. Gives false if there were none.
  bool step(std::span<Job> jobs);
  /// `logits` has a row for each live hypothesis.
  void choose(std::span<Job> jobs, const Tensor& logits);

  Predictor& predictor_;
  Decoding decoding_;
  KeyValueCache cache_;
  MirroredLists banned_;
  Mirrored<int64_t> coordinates_;
  Mirrored<int32_t> ids_;
  Mirrored<float> log_probabilities_;
};

}  // namespace megatrain
