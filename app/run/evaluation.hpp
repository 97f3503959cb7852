#pragma once

#include "app/run/job.hpp"

namespace megatrain {

struct Score {
  double loss = 0;  ///< the mean over the targets; NaN if there are none
  int64_t targets = 0;
};

/// Scores a split's documents whole, each target once, on any layout. It keeps its memory for the next time.
class Evaluator {
 public:
  explicit Evaluator(Job& job);

  Score score(const Sampler& split, int64_t most_documents, Log& log);

 private:
  Job& job_;
  MicroBatches batches_;
  Buffer loss_sum_;
};

}  // namespace megatrain
