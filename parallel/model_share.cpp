#include "parallel/model_share.hpp"

#include "parallel/pipeline/stage_cuts.hpp"

namespace megatrain {

ModelShare::ModelShare(const ReplicaConfig& config, const Place& place)
    : config_(config), table_(place.tensor.rank, place.tensor.size), pipeline_rank_(place.pipeline.rank) {
  const PipelineShape shape = config.layout.pipeline_shape(config.training);
  cuts_ = cut_stages(config.model, config.longest, shape);

  std::vector<std::vector<int>> buckets;
  for (int index = 0; index < shape.stages(); ++index) {
    Stage stage({config.model, table_, config.seed.derive("dropout")}, cuts_[index]);
    buckets.push_back(stage.buckets());
    if (index % shape.ranks == pipeline_rank_) chunks_.push_back({std::move(stage), buckets.back()});
  }
  for (int index = 0; index < shape.stages(); ++index) {
    if (std::ranges::any_of(buckets[index], [&](int bucket) { return table_.buckets()[bucket].tied; }))
      tied_ranks_.insert(index % shape.ranks);
  }
}

ShardedParameters ModelShare::make_parameters(Backend& backend, const Links& links) {
  std::vector<bool> held(table_.buckets().size());
  for (const Chunk& own : chunks_) {
    for (const int bucket : own.buckets) held[bucket] = true;
  }
  return {backend,
          table_,
          {config_.precision, static_cast<int>(config_.layout.zero), config_.training},
          ShardedParameters::Sharing{links, held, static_cast<int>(tied_ranks_.size())}};
}

}  // namespace megatrain
