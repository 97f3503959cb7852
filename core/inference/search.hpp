#pragma once

#include <optional>
#include <span>
#include <vector>

#include "core/random.hpp"

namespace megatrain {

/// When a beam search ends, once it has `beams` finished hypotheses. These are Transformers' `early_stopping`.
enum class BeamStop : uint8_t {
  at_once,
  unlikely_to_improve,  ///< no live one would beat them at its present length
  cannot_improve        ///< nor at any length
};

struct Decoding {
  struct Sampling {
    double temperature = 1;
    int64_t top_k = 0;  ///< 0 is all
    double top_p = 1;
    RandomKey key{};
  };
  std::optional<Sampling> sampling{};  ///< without it the likeliest tokens are taken

  int64_t beams = 1;
  double length_penalty = 1;  ///< a hypothesis scores its log-likelihood over its new tokens to this power
  BeamStop stop = BeamStop::unlikely_to_improve;

  int64_t no_repeat = 0;  ///< no run of this many tokens appears twice; 0 allows all
  std::vector<int32_t> end_ids{};
  int32_t forced_first = -1;  ///< after a prompt of one token
  int32_t forced_last = -1;   ///< at the limit

  /// How many tokens each hypothesis must offer, so that `beams` of them go on even if every end token is among them.
  int64_t choices() const { return beams == 1 ? 1 : beams * std::max<int64_t>(2, 1 + std::ssize(end_ids)); }
};

struct Prompt {
  int64_t number = 0;  ///< keys its draws
  std::vector<int32_t> input{};
  std::vector<int32_t> source{};
  int64_t least_tokens = 0, most_tokens = 1;  ///< new ones
};

struct Completion {
  std::vector<int32_t> ids;  ///< the new ones, with the end token if it came
  double log_likelihood = 0;
  bool ended = false;  ///< by an end token that the model chose
};

struct Hypothesis {
  std::vector<int32_t> ids;    ///< from the prompt's first on
  std::vector<int32_t> slots;  ///< where the cache has them; those of a common past are shared
  double log_likelihood = 0;
};

/// One prompt's hypotheses, which grow a token at a time. Greedy decoding and sampling have one.
class Search {
 public:
  Search(const Decoding& decoding, const Prompt& prompt);

  const Prompt& prompt() const { return *prompt_; }
  /// None when the search is over.
  std::span<Hypothesis> live() { return live_; }
  const Completion& best() const { return finished_.front().completion; }

  /// The tokens that may not come next.
  std::vector<int32_t> banned(const Hypothesis& hypothesis) const;
  /// Takes the next tokens that each live hypothesis offers, equally many each.
  void advance(std::span<const int32_t> ids, std::span<const float> log_probabilities);

 private:
  struct Finished {
    double score;
    Completion completion;
  };

  int32_t forced() const;
  double score(double log_likelihood, int64_t tokens) const;
  void finish(const Hypothesis& hypothesis, bool ended);
  bool may_improve() const;

  const Decoding* decoding_;
  const Prompt* prompt_;
  int64_t new_tokens_ = 0;
  std::vector<Hypothesis> live_;    ///< the likeliest first
  std::vector<Finished> finished_;  ///< the best first
};

}  // namespace megatrain
