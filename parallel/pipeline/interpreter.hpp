#pragma once

#include <map>

#include "core/model/position_table.hpp"
#include "parallel/model_share.hpp"
#include "parallel/pipeline/activation_memory.hpp"

namespace megatrain {

/// Takes micro-batches through a rank's stages as its action list says. Without a pipeline that list has no exchanges.
class Interpreter : Immovable {
 public:
  /// How many arenas of each kind any step needs, with their sizes left at 0.
  static ActivationPlan count_arenas(const ReplicaConfig& config, int pipeline_rank);

  Interpreter(Backend& backend, const ReplicaConfig& config, const ModelShare& share, ShardedParameters& parameters,
              const Links& links, const ActivationPlan& plan);

  /// Adds the cross entropy of this rank's targets to `loss_sum`, fp64 [1]. With a `gradient_scale` it trains, and adds
  /// that times the loss's gradient to the parameters'. All pipeline ranks have the same `batches`.
  void run(std::span<const StagedBatch> batches, const Tensor& loss_sum, std::optional<float> gradient_scale);

  /// The memory that would have served the runs so far.
  ActivationPlan needed() const;

 private:
  struct InFlight {
    MicroBatch batch;
    Stage::Saved saved;
  };

  void exchange(const Action& action, std::span<const StagedBatch> batches);
  void compute(const Action& action, const StagedBatch& staged, Pass& pass);
  void expect_buckets(std::span<const Action> actions);
  /// Lays out what crosses the cut before `stage`, in an empty box.
  Boundary boundary_in(Arena& box, const StagedBatch& staged, int stage) const;

  Backend& backend_;
  const ReplicaConfig& config_;
  const ModelShare& share_;
  ShardedParameters& parameters_;
  Links links_;
  PositionTable position_table_;
  ActivationUses<Arenas> arenas_;
  Workspace workspace_;

  std::map<std::pair<Backward, size_t>, ActionList> lists_;  ///< by the count of micro-batches
  std::vector<InFlight> in_flight_;                          ///< one a slot
  std::vector<Ticket> received_, sent_;                      ///< the last exchange on each inbox and outbox
  Ticket last_exchange_;
  std::vector<Message> sends_, receives_;
  std::vector<int> expected_;
};

}  // namespace megatrain
