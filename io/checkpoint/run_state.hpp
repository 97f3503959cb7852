#pragma once

#include <limits>
#include <string>
#include <vector>

#include "core/optimizer/loss_scale.hpp"

namespace megatrain {

/// From `first_step` on, a step takes `sequences` samples.
struct BatchSize {
  int64_t first_step = 0;
  int64_t first_sample = 0;
  int64_t sequences = 0;
};

/// All that a checkpoint holds apart from its tensors.
struct RunState {
  int64_t step = 0;
  int64_t samples = 0;  ///< consumed so far: the data's whole state
  int64_t updates = 0;  ///< the steps that were not skipped
  int64_t parameters = 0;
  int64_t ranks = 0;                                             ///< of the job that wrote it; only for the log
  double valid_loss = std::numeric_limits<double>::quiet_NaN();  ///< if this step was evaluated
  LossScale loss_scale;
  std::vector<BatchSize> batch_sizes;

  std::string config;  ///< resolved, as TOML
  std::string tokenizer;
  std::string data_fingerprint;

  /// Notes the batch size of the steps after this one.
  void continue_with(int64_t sequences) {
    if (batch_sizes.empty() || batch_sizes.back().sequences != sequences)
      batch_sizes.push_back({step + 1, samples, sequences});
  }

  /// Passes over the samples that the next `steps` steps would have taken.
  void skip(int64_t steps, int64_t sequences) {
    samples += steps * sequences;
    if (steps > 0) batch_sizes.push_back({step + 1, samples, sequences});
  }

  /// The sample numbers of any step, past or future.
  Range samples_of(int64_t of_step) const {
    const BatchSize& size = *(std::ranges::upper_bound(batch_sizes, of_step, {}, &BatchSize::first_step) - 1);
    return {size.first_sample + (of_step - size.first_step) * size.sequences, size.sequences};
  }
};

}  // namespace megatrain
