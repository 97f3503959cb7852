#include "parallel/replica.hpp"

#include "core/backend/dry_backend.hpp"
#include "core/counting_communicator.hpp"
#include "core/optimizer/optimizer.hpp"
#include "io/checkpoint/tensor_io.hpp"
#include "tests/support/bench.hpp"

namespace megatrain::test {
namespace {

/// A seq2seq model, whose token table has three uses. Its feed-forward width and vocabulary divide over no ranks.
ReplicaConfig small_run(const Layout& layout, int heads) {
  ModelConfig model{.family = Family::bart, .objective = Objective::seq2seq, .layers = 3, .hidden = 8 * heads};
  model.heads = heads;
  model.ffn = 53;
  model.vocab = 23;
  model.context = 16;
  model.dropout = 0.1;
  model.derive();
  return {.model = model, .layout = layout, .seed = {1}, .micro_tokens = 32, .longest = 16, .most_samples = 5};
}

std::vector<Sample> samples_of(int data_rank) {
  std::vector<Sample> samples;
  for (int i = 0; i < 5 - 2 * data_rank; ++i) {
    Sample& sample = samples.emplace_back(Sample{10 * data_rank + i});
    for (int position = 0; position < 16 - 3 * i; ++position) {
      sample.source.push_back((position * 5 + data_rank) % 23);
      sample.input.push_back((position * 7 + i) % 23);
      sample.labels.push_back((position * 3 + i) % 23);
    }
  }
  return samples;
}

TEST_CASE("Every element has as many copies as its shard says, and they stay bit-equal through training") {
  const Group world = Group::world();
  const int all = world.size();
  const Layout layout = GENERATE_COPY(Layout{.tensor = all}, Layout{.pipeline = all}, Layout{.zero = 0},
                                      Layout{.pipeline = all, .chunks = 3}, Layout{.zero = 3});
  const ReplicaConfig config = small_run(layout, all);
  const ProcessGrid grid(world, layout);
  const Devices devices(grid, DeviceChoice::cpu);
  Backend& backend = devices.backend();
  Replica replica(devices, config, plan_memory(config, grid.place));
  ShardedParameters& parameters = replica.parameters();
  parameters.initialize(config.seed);
  parameters.adopt_masters();
  const auto optimizer = make_optimizer(backend, {.betas = {0.9, 0.98}, .eps = 1e-6}, parameters.shards(),
                                        {devices.world(), devices.data(), devices.shards()});
  MicroBatches batches = replica.make_micro_batches();
  batches.pack(samples_of(grid.data.rank()));
  const Buffer loss(backend, DType::fp64, 1, 1), squared_norm(backend, DType::fp64, 1, 1);
  for (int64_t number = 1; number <= 4; ++number) {
    replica.compute_gradients(batches, *loss, 0.01F);
    optimizer->update({number, 1e-2}, *squared_norm);
    parameters.publish();
  }
  parameters.settle();

  for (const Shard& shard : parameters.shards()) {
    const Parameter& parameter = shard.slice->parameter;
    CAPTURE(parameter.name, layout.tensor, layout.pipeline, layout.chunks, layout.zero);
    std::vector<float> values(shard.elements.count);
    backend.copy(shard.master.data, values.data(), shard.master.bytes());
    const uint64_t own = checksum({parameter.cols, shard.slice->region, shard.elements}, values.data());
    std::vector<uint64_t> sums(shard.copies);
    std::vector<int64_t> counts(shard.copies);
    sums.at(shard.copy) = own;
    counts.at(shard.copy) = shard.elements.count;
    world.all_reduce(sums);
    world.all_reduce(counts);
    CHECK(std::ranges::count(sums, sums.front()) == shard.copies);
    CHECK(std::ranges::count(counts, parameter.size()) == shard.copies);
  }
}

TEST_CASE("ZeRO-3 gathers each layer while the one before is in use, and not again while it is still there") {
  const ReplicaConfig config = small_run({.zero = 3}, 2);
  DryBackend backend;
  int64_t sent = 0;
  LocalCommunicator alone;
  CountingCommunicator shards(std::make_unique<LocalCommunicator>(0, 2), sent);
  ModelShare share(config, Place(config.layout, 0, 2));
  ShardedParameters parameters = share.make_parameters(backend, {alone, alone, shards, alone, alone});
  const std::span layers = std::span(share.chunk(0).buckets).subspan(2, 3);  // the encoder's, after its embedding
  const int64_t one_layer = parameters.weights().own(layers[0]).bytes();

  parameters.expect(layers);
  for (const auto& [layer, gathered] : {std::pair{0, 2}, {1, 3}, {2, 3}, {2, 3}, {1, 3}, {0, 4}}) {
    parameters.acquire(layers[layer]);
    CHECK(sent == gathered * one_layer);
    parameters.release(layers[layer]);
    if (layer == 2) parameters.expect({});
  }
}

}  // namespace
}  // namespace megatrain::test
