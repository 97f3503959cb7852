#pragma once

#include "parallel/planner/machine.hpp"
#include "parallel/planner/workload.hpp"

namespace megatrain {

/// Seconds, by what the device does in them. It waits out the communication.
struct Busy {
  double compute = 0, communication = 0;

  double total() const { return compute + communication; }
  Busy operator+(const Busy& other) const { return {compute + other.compute, communication + other.communication}; }
  Busy operator-(const Busy& other) const { return *this + other * -1; }
  Busy operator*(double factor) const { return {compute * factor, communication * factor}; }
};

/// What one micro-batch takes of a tensor rank, in some consecutive parts of the model.
struct PartCost {
  Busy forward, backward;
  Busy backward_input, backward_weights;  ///< the halves, where they run apart
  double saved_bytes = 0;                 ///< by the forward pass
  double gradient_bytes = 0;              ///< kept between the halves
  double elements = 0, buckets = 0;       ///< of parameters, but for the tied table
  double tied_uses = 0;

  /// This plus `sign` times the other.
  PartCost plus(const PartCost& other, double sign = 1) const;
};

/// The costs of a model's parts, from taking a typical micro-batch of `samples` through its real layers, dry.
class PartCosts {
 public:
  PartCosts(const Workload& workload, const Allocation& allocation, int64_t tensor, int64_t samples,
            Recompute recompute);

  PartCost of(Range parts) const { return before_[parts.end()].plus(before_[parts.first], -1); }

  double tokens = 0, flops = 0;  ///< of the micro-batch
  double tied_elements = 0;
  double largest_bucket = 0;   ///< in elements, of the others
  double boundary_bytes = 0;   ///< of the largest
  double workspace_bytes = 0;  ///< that all parts share
  double gemm_scratch_bytes = 0;

 private:
  std::vector<PartCost> before_;  ///< the sum of the parts before each
};

}  // namespace megatrain
