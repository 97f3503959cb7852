#pragma once

#include <optional>
#include <tuple>

#include "parallel/memory_plan.hpp"
#include "parallel/planner/layout_model.hpp"

namespace megatrain {

struct Prediction {
  Layout layout;
  int64_t micro_tokens = 0, micro_batches = 0;

  // Of the fullest rank.
  MemoryPlan memory{};
  int64_t program_bytes = 0;  ///< with its libraries' own memory
  int64_t copy_bytes = 0;     ///< that checkpoints are saved from, on a CPU with room for it
  int64_t memory_bytes = 0;   ///< all of the above that shares the device's memory
  double fullness = 0;        ///< the most that any rank needs of its device's or its host's memory, as a share

  PredictedStep step{};
  double tokens_a_second = 0, mfu = 0;

  bool fits() const { return fullness <= 1; }
};

/// Predicts a workload's layouts on some ranks. It meets no other rank, and its results depend on nothing else.
class Planner : Immovable {
 public:
  /// The machine has the workload's precision.
  Planner(Workload workload, Allocation allocation)
      : workload_(std::move(workload)), allocation_(std::move(allocation)) {}

  const Workload& workload() const { return workload_; }
  const Allocation& allocation() const { return allocation_; }

  /// `layout` divides the model and the ranks.
  Prediction predict(const Layout& layout);
  /// The fastest layouts that fit, best first, no two with the same tensor and pipeline sizes.
  std::vector<Prediction> best(size_t count);
  /// The first of those or, if none fits, the one that comes nearest.
  Layout best_or_leanest();

 private:
  struct Candidate {
    Layout layout;
    double seconds, fullness;
  };

  int64_t gpu_bytes() const { return allocation_.machine.has_gpus ? allocation_.memory_a_rank : 0; }
  double fullness(double device_bytes, double offloaded_bytes) const;
  const BusiestRank& busiest_rank(const Layout& layout);
  LayoutModel model_of(const Layout& layout, int64_t micro_tokens);
  /// All but the step's time.
  Prediction predict_memory(const Layout& layout);
  void add_time(Prediction& prediction);
  std::vector<Candidate> rough_candidates(bool offload);
  std::vector<Prediction> best_of(std::span<const Candidate> candidates, double most_fullness);

  Workload workload_;
  Allocation allocation_;
  std::map<int64_t, BusiestRank> busiest_;                              ///< by data ranks
  std::map<std::tuple<int64_t, int64_t, Recompute>, PartCosts> parts_;  ///< by tensor ranks and samples
  std::map<std::pair<int, int>, std::vector<Range>> cuts_;              ///< by ranks and chunks
};

}  // namespace megatrain
