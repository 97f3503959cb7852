#pragma once

#include <algorithm>

namespace megatrain {

/// A step's wall time on one rank, and the parts of it in which the device did not compute.
struct StepSplit {
  double seconds = 0;
  double communication = 0;  ///< moving tensors or waiting for other ranks, a pipeline's bubble included
  double data = 0;           ///< making the next batch, or waiting for other ranks to make theirs

  double compute() const { return std::max(seconds - communication - data, 0.0); }
};

}  // namespace megatrain
