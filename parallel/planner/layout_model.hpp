#pragma once

#include "parallel/planner/part_costs.hpp"

namespace megatrain {

/// Seconds of one step, on the rank that it waits for.
struct PredictedStep {
  double compute = 0;
  double communication = 0;  ///< that no computing hides
  double bubble = 0;         ///< idle in a pipeline

  double total() const { return compute + communication + bubble; }
};

/// The step of one layout: its stages' costs, with what ZeRO, the pipeline and the optimizer add.
class LayoutModel {
 public:
  /// The stages are `cuts`, and each of the `micro_batches` costs `scale` times the one of `parts`.
  LayoutModel(const Workload& workload, const Allocation& allocation, const Layout& layout, const PartCosts& parts,
              std::span<const Range> cuts, int64_t micro_batches, double scale);

  int64_t micro_batches() const { return micro_batches_; }
  double gemm_scratch_bytes() const { return parts_.gemm_scratch_bytes; }

  /// With the pipeline in closed form, which is quick enough to sort all layouts by.
  PredictedStep rough_time() const;
  /// With the pipeline's real action lists.
  PredictedStep time() const;
  struct Bytes {
    double device = 0, offloaded = 0;
  };
  /// Near what plan_memory gives for the fullest rank, and likewise quick.
  Bytes rough_bytes(int64_t micro_tokens) const;
  /// One pipeline rank of each kind, among which is the one that needs the most memory.
  std::vector<int> distinct_ranks() const;

 private:
  /// The part of a transfer that `work` seconds of computing do not hide.
  double exposed(double transfer, double work) const;
  PartCost with_traffic(PartCost stage) const;
  Busy backward_of(const PartCost& cost) const;
  Busy a_micro_batch(const PartCost& cost) const { return cost.forward + backward_of(cost); }
  Busy once_a_step(const PartCost& rank) const;
  double message_in_flight() const { return allocation_.machine.overlap * message_; }
  double waiting_for_messages() const;
  double replayed(int64_t micro_batches) const;
  /// From the time that all micro-batches take.
  PredictedStep add_up(double pipeline) const;

  const Workload& workload_;
  const Allocation& allocation_;
  const PartCosts& parts_;
  Layout layout_;
  PipelineShape shape_;
  Place place_;
  int64_t micro_batches_;
  double scale_;
  TransferTime among_shards_;
  double message_;                        ///< between stages
  std::vector<PartCost> stages_, ranks_;  ///< a rank's is the sum of its stages'
};

}  // namespace megatrain
