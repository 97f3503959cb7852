#include "parallel/memory_plan.hpp"

#include "core/backend/dry_backend.hpp"
#include "core/optimizer/shard_optimizer.hpp"
#include "parallel/pipeline/interpreter.hpp"

namespace megatrain {

MemoryPlan plan_memory(const ReplicaConfig& config, const Place& place) {
  DryBackend backend;
  LocalCommunicator tensor(place.tensor.rank, place.tensor.size), pipeline(place.pipeline.rank, place.pipeline.size);
  LocalCommunicator shards(place.shard.rank, place.shard.size), replicas(place.replica.rank, place.replica.size), tied;
  const Links links{tensor, pipeline, shards, replicas, tied};
  ModelShare share(config, place);
  ShardedParameters parameters = share.make_parameters(backend, links);
  Interpreter interpreter(backend, config, share, parameters, links,
                          Interpreter::count_arenas(config, pipeline.rank()));

  StagedBatch largest(backend, config.model, config.micro_tokens, tensor.rank(), tensor.size());
  for (const Sample& sample : largest_samples(config.model, config.micro_tokens, tensor.size())) {
    largest.pack(std::array{&sample});
    interpreter.run({&largest, 1}, {}, std::nullopt);
    if (config.training) interpreter.run({&largest, 1}, {}, 1.0F);
  }

  const int64_t held = parameters.weights().held_elements();
  const int64_t state = optimizer_bytes(config.optimizer, held / shards.size(), held, place.data.size);
  int64_t saved = 0;
  for (const Shard& shard : parameters.shards()) saved += saved_elements(shard).count;
  return {.weights = parameters.weights().bytes(),
          .gradients = parameters.gradients().bytes(),
          .optimizer = parameters.masters().bytes() + (config.training ? state : 0),
          .activations = interpreter.needed(),
          .saved = saved * (1 + std::ssize(moment_names(config.optimizer))) * size_of(DType::fp32)};
}

}  // namespace megatrain
