#pragma once

#include <cstring>

#include "app/inference/input.hpp"
#include "app/inference/share.hpp"
#include "core/inference/batcher.hpp"

// What the scores are made of.
namespace megatrain {

/// Predicts each of `ids` but the first from those before it.
inline Sample next_token_sample(std::span<const int32_t> ids) {
  return {.input = {ids.begin(), ids.end() - 1}, .labels = {ids.begin() + 1, ids.end()}};
}

/// Predicts the token at `place` from the rest of the `window` that holds it.
inline Sample masked_sample(const InferenceJob& job, std::span<const int32_t> ids, Range window, int64_t place) {
  Sample sample{.input = job.input.framed(ids, window)};
  sample.labels.assign(sample.input.size(), no_label);
  const int64_t row = std::ssize(job.input.frame.before) + place - window.first;
  sample.labels[row] = std::exchange(sample.input[row], static_cast<int32_t>(job.model.special.mask));
  return sample;
}

/// Deals a round's passes over the ranks, as one sequence can need thousands. Each has a `window` of tokens, and `make`
/// gives its sample. `evaluate` turns a batch into numbers, and rank 0 gets them all, in the order of the passes.
template <class Task, class Make, class Evaluate>
std::vector<double> run_passes(const InferenceJob& job, const Predictor& predictor, const Round& round,
                               const std::vector<Task>& passes, const Make& make, const Evaluate& evaluate) {
  std::string bytes;
  job.world.together([&] {
    const auto own = own_share(job.world, std::span(passes), [](const Task& pass) { return pass.window.count + 1; });
    size_t done = 0;
    Batcher batcher(predictor.batch_tokens(), [&](std::span<const Sample> samples) {
      const std::vector<double> values = evaluate(samples);
      bytes.append(reinterpret_cast<const char*>(values.data()), values.size() * sizeof(double));
      done += samples.size();
      round.progress(static_cast<double>(done) / static_cast<double>(own.size()));
    });
    for (const Task& pass : own) batcher.add(make(pass));
    batcher.flush();
  });
  bytes = job.world.gather(std::move(bytes));
  std::vector<double> values(bytes.size() / sizeof(double));
  if (!values.empty()) std::memcpy(values.data(), bytes.data(), bytes.size());
  return values;
}

}  // namespace megatrain
