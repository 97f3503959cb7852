#include "core/inference/search.hpp"

#include <cmath>

#include "core/kernels/inference_kernels.hpp"

namespace megatrain {

Search::Search(const Decoding& decoding, const Prompt& prompt)
    : decoding_(&decoding), prompt_(&prompt), live_{{prompt.input, {}, 0}} {}

std::vector<int32_t> Search::banned(const Hypothesis& hypothesis) const {
  std::vector<int32_t> tokens;
  if (new_tokens_ < prompt_->least_tokens) tokens = decoding_->end_ids;
  const std::span ids(hypothesis.ids);
  const auto run = static_cast<size_t>(decoding_->no_repeat);
  for (size_t first = 0; run > 0 && first + run <= ids.size(); ++first) {
    if (std::ranges::equal(ids.subspan(first, run - 1), ids.last(run - 1))) tokens.push_back(ids[first + run - 1]);
  }
  return tokens;
}

int32_t Search::forced() const {
  if (new_tokens_ + 1 == prompt_->most_tokens && decoding_->forced_last >= 0) return decoding_->forced_last;
  return live_.front().ids.size() == 1 ? decoding_->forced_first : -1;
}

void Search::advance(std::span<const int32_t> ids, std::span<const float> log_probabilities) {
  struct Candidate {
    const Hypothesis* parent;
    int32_t id;
    double log_likelihood;
  };
  std::vector<Candidate> candidates;
  const int32_t forced_id = forced();
  const size_t offers = ids.size() / live_.size();
  for (size_t i = 0; i < ids.size(); ++i) {
    const Hypothesis& parent = live_[i / offers];
    if (forced_id >= 0) {
      if (i % offers == 0) candidates.push_back({&parent, forced_id, parent.log_likelihood});
    } else if (log_probabilities[i] > TokenChoice::impossible) {
      candidates.push_back({&parent, ids[i], parent.log_likelihood + log_probabilities[i]});
    }
  }
  if (candidates.empty()) finish(live_.front(), false);
  std::ranges::stable_sort(candidates, std::greater{}, &Candidate::log_likelihood);

  ++new_tokens_;
  std::vector<Hypothesis> next;
  for (int64_t place = 0; place < std::ssize(candidates) && std::ssize(next) < decoding_->beams; ++place) {
    const auto& [parent, id, log_likelihood] = candidates[place];
    const bool is_end = std::ranges::count(decoding_->end_ids, id) > 0;
    const bool stops = is_end || new_tokens_ == prompt_->most_tokens;
    if (stops && place >= decoding_->beams) continue;
    Hypothesis child{parent->ids, parent->slots, log_likelihood};
    child.ids.push_back(id);
    stops ? finish(child, is_end && forced_id < 0) : next.push_back(std::move(child));
  }
  live_ = std::move(next);
  if (!live_.empty() && !may_improve()) live_.clear();
}

double Search::score(double log_likelihood, int64_t tokens) const {
  return log_likelihood / std::pow(static_cast<double>(std::max<int64_t>(tokens, 1)), decoding_->length_penalty);
}

void Search::finish(const Hypothesis& hypothesis, bool ended) {
  Finished result{score(hypothesis.log_likelihood, new_tokens_),
                  {{hypothesis.ids.end() - new_tokens_, hypothesis.ids.end()}, hypothesis.log_likelihood, ended}};
  const auto place = std::ranges::upper_bound(finished_, result.score, std::greater{}, &Finished::score);
  finished_.insert(place, std::move(result));
  if (std::ssize(finished_) > decoding_->beams) finished_.pop_back();
}

bool Search::may_improve() const {
  if (std::ssize(finished_) < decoding_->beams) return true;
  if (decoding_->stop == BeamStop::at_once) return false;
  const bool longest_is_best = decoding_->stop == BeamStop::cannot_improve && decoding_->length_penalty > 0;
  return score(live_.front().log_likelihood, longest_is_best ? prompt_->most_tokens : new_tokens_) >
         finished_.back().score;
}

}  // namespace megatrain
