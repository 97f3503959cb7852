#include "core/inference/generator.hpp"

#include <cmath>
#include <numeric>

#include "core/inference/batcher.hpp"

namespace megatrain {
namespace {

/// A job takes slots in runs of this many as it goes, so its tokens lie together and unused memory stays untouched.
constexpr int64_t slots_at_once = 32;

/// Only the last row has a label, so only it reaches the head.
Sample predicting_next(std::span<const int32_t> ids) {
  Sample sample{.input = {ids.begin(), ids.end()}, .labels = std::vector(ids.size(), no_label)};
  sample.labels.back() = 0;
  return sample;
}

std::vector<int32_t> each_in(Range range) {
  std::vector<int32_t> values(range.count);
  std::iota(values.begin(), values.end(), static_cast<int32_t>(range.first));
  return values;
}

}  // namespace

Generator::Generator(Predictor& predictor, Decoding decoding)
    : predictor_(predictor),
      decoding_(std::move(decoding)),
      cache_(predictor.backend(), predictor.model(), predictor.precision()),
      banned_(predictor.backend()),
      coordinates_(predictor.backend()),
      ids_(predictor.backend()),
      log_probabilities_(predictor.backend()) {}

int64_t Generator::most_slots(const Prompt& prompt) const {
  return std::ssize(prompt.source) + std::ssize(prompt.input) +
         round_up(decoding_.beams * prompt.most_tokens, slots_at_once);
}

std::vector<Completion> Generator::complete(std::span<const Prompt> prompts, FunctionRef<void(double)> progress) {
  // Sources of like length have translations of like length, so a batch ends together.
  std::vector<int32_t> order = each_in({0, std::ssize(prompts)});
  std::ranges::stable_sort(order, std::greater{}, [&](int32_t i) { return prompts[i].source.size(); });
  const int64_t room = (predictor_.backend().capacity() - predictor_.weight_bytes()) / 3 / cache_.slot_bytes();
  const int64_t most_prompts = std::max<int64_t>(predictor_.batch_tokens() / 16 / decoding_.beams, 1);

  std::vector<Completion> completions(prompts.size());
  for (int64_t done = 0; done < std::ssize(order);) {
    const int64_t left = std::ssize(order) - done;
    std::vector<Job> jobs;
    int64_t slots = 0, steps = 0;
    for (const int32_t index : std::span(order).subspan(done, ceil_div(left, ceil_div(left, most_prompts)))) {
      if (!jobs.empty() && slots + most_slots(prompts[index]) > room) break;
      slots += most_slots(prompts[index]);
      steps = std::max(steps, prompts[index].most_tokens);
      jobs.push_back({Search(decoding_, prompts[index])});
    }
    cache_.reset(slots);

    // Half of a batch's share goes to its prompts.
    const auto report = [&](double share) {
      progress((static_cast<double>(done) + share * static_cast<double>(jobs.size())) /
               static_cast<double>(order.size()));
    };
    size_t begun = 0;
    Batcher batcher(predictor_.batch_tokens(), [&](std::span<const Sample> samples) {
      begin(std::span(jobs).subspan(begun, samples.size()), samples);
      begun += samples.size();
      report(0.5 * static_cast<double>(begun) / static_cast<double>(jobs.size()));
    });
    for (const Job& job : jobs) {
      Sample sample = predicting_next(job.search.prompt().input);
      sample.source = job.search.prompt().source;
      batcher.add(std::move(sample));
    }
    batcher.flush();
    for (int64_t taken = 1; step(jobs); ++taken)
      report(0.5 + 0.5 * static_cast<double>(taken) / static_cast<double>(steps));
    for (const Job& job : jobs) completions[order[done++]] = job.search.best();
  }
  return completions;
}

void Generator::begin(std::span<Job> jobs, std::span<const Sample> samples) {
  cache_.begin_pass();
  for (Job& job : jobs) {
    Hypothesis& first = job.search.live().front();
    job.source_slots = each_in(cache_.take(std::ssize(job.search.prompt().source)));
    first.slots = each_in(cache_.take(std::ssize(first.ids)));
    cache_.add_whole(first.slots, job.source_slots);
  }
  cache_.upload();
  choose(jobs, predictor_.logits(samples, &cache_));
}

int32_t Generator::take_slot(Job& job) {
  Range& spare = job.spare_slots;
  if (spare.count == 0) spare = cache_.take(slots_at_once);
  --spare.count;
  return static_cast<int32_t>(spare.first++);
}

bool Generator::step(std::span<Job> jobs) {
  std::vector<Sample> samples;
  cache_.begin_pass();
  for (Job& job : jobs) {
    for (Hypothesis& hypothesis : job.search.live()) {
      samples.push_back(predicting_next(std::span(hypothesis.ids).last(1)));
      samples.back().first_position = static_cast<int32_t>(hypothesis.slots.size());
      hypothesis.slots.push_back(take_slot(job));
      cache_.add_last(hypothesis.slots, job.source_slots);
    }
  }
  if (samples.empty()) return false;
  cache_.upload();
  choose(jobs, predictor_.logits(samples, &cache_));
  return true;
}

void Generator::choose(std::span<Job> jobs, const Tensor& logits) {
  banned_.clear();
  coordinates_.host.clear();
  for (Job& job : jobs) {
    for (const Hypothesis& hypothesis : job.search.live()) {
      banned_.add(job.search.banned(hypothesis));
      coordinates_.host.insert(coordinates_.host.end(), {job.search.prompt().number, std::ssize(hypothesis.ids)});
    }
  }
  const int64_t choices = std::min(decoding_.choices(), logits.cols);
  const TokenChoice choice{logits, banned_.upload(), ids_.reserve(logits.rows, choices),
                           log_probabilities_.reserve(logits.rows, choices)};
  if (const auto& sampling = decoding_.sampling) {
    launch(predictor_.backend(), DrawToken{choice, static_cast<float>(sampling->temperature), sampling->top_k,
                                           static_cast<float>(sampling->top_p), sampling->key, coordinates_.upload()});
  } else {
    launch(predictor_.backend(), TakeBestTokens{choice});
  }
  ids_.download();
  log_probabilities_.download();
  if (std::ranges::any_of(log_probabilities_.host, [](float value) { return std::isnan(value); })) throw_not_finite();

  size_t first = 0;
  for (Job& job : jobs) {
    const size_t count = job.search.live().size() * choices;
    if (count == 0) continue;
    job.search.advance(std::span(ids_.host).subspan(first, count),
                       std::span(log_probabilities_.host).subspan(first, count));
    first += count;
  }
}

}  // namespace megatrain
