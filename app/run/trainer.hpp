#pragma once

#include "app/run/job.hpp"
#include "app/run/step_split.hpp"
#include "app/run/votes.hpp"
#include "core/optimizer/optimizer.hpp"
#include "io/checkpoint/run_state.hpp"
#include "io/sampling/step_feed.hpp"

namespace megatrain {

struct StepResult {
  double loss = 0;
  double grad_norm = 0;  ///< not a number in a compressed step
  double rate = 0;
  double loss_scale = 1;
  int64_t tokens = 0;
  int64_t gradient_bytes = 0;  ///< that this rank sent to other data ranks before the update's end
  bool skipped = false;        ///< the loss or gradient was not finite, so the step changed nothing
  Votes votes{};
  double flops_a_rank = 0;  ///< the model's own arithmetic over all samples, without recomputation, shared equally
  StepSplit time{};
};

/// The optimizer and the data feed around a job's model: everything that one training step touches.
class Trainer : Immovable {
 public:
  explicit Trainer(Job& job);

  /// What a checkpoint holds.
  std::vector<StateTensor> tensors() const;

  /// Sets the initial weights, and clears whatever a failed load left in the optimizer.
  void initialize();
  /// Goes on from `state`, with the tensors as they stand.
  void start(const RunState& state);
  /// `vote` is called once, as late as can be.
  StepResult step(FunctionRef<Votes()> vote = [] { return Votes{}; });

  const RunState& state() const { return state_; }

 private:
  bool scales_loss() const { return job_.replica.config().precision == DType::fp16; }
  void account_for(const StepResult& result);

  Job& job_;
  StepFeed feed_;
  std::unique_ptr<StreamClock> feed_clock_;
  std::unique_ptr<Optimizer> optimizer_;
  Buffer totals_;       ///< fp64: the summed loss, the squared gradient norm and the votes
  Buffer host_totals_;  ///< the same in staging memory
  RunState state_;
  const StepBatch* batch_ = nullptr;
  int64_t skipped_in_a_row_ = 0;
};

}  // namespace megatrain
