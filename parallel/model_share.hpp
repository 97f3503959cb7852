#pragma once

#include <set>

#include "core/model/stage.hpp"
#include "parallel/replica_config.hpp"
#include "parallel/sharded_parameters.hpp"

namespace megatrain {

/// The stages of the model that one rank runs, and a table of the whole model's parameters. It holds no tensors.
class ModelShare : Immovable {
 public:
  struct Chunk {
    Stage stage;
    std::vector<int> buckets;  ///< in the order of the forward pass
  };

  /// `config` must outlive it.
  ModelShare(const ReplicaConfig& config, const Place& place);

  const Chunk& chunk(int index) const { return chunks_[index]; }
  /// The parts of every stage, on whichever rank.
  std::span<const Range> cuts() const { return cuts_; }
  int64_t parameter_count() const { return table_.logical_size(); }
  bool has_tied_table() const { return tied_ranks_.contains(pipeline_rank_); }

  /// Gives the stages their weights.
  ShardedParameters make_parameters(Backend& backend, const Links& links);

 private:
  const ReplicaConfig& config_;
  ParameterTable table_;
  std::vector<Range> cuts_;
  std::vector<Chunk> chunks_;
  std::set<int> tied_ranks_;  ///< the pipeline ranks that have the tied table
  int pipeline_rank_;
};

}  // namespace megatrain
