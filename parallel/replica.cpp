#include "parallel/replica.hpp"

#include "core/backend/dry_backend.hpp"

namespace megatrain {
namespace {

Stage whole_model(const ReplicaConfig& config, ParameterTable& table) {
  return {{config.model, table, config.seed.derive("dropout")}, all_parts(config.model)};
}

}  // namespace

MemoryPlan plan_memory(const Devices& devices, const ReplicaConfig& config) {
  LocalCommunicator tensor(devices.tensor().rank(), devices.tensor().size());
  ParameterTable table(tensor.rank(), tensor.size());
  const Stage stage = whole_model(config, table);
  const auto [precision, zero, training] = config.state;
  const int shards = config.state.shards(devices.data().size());
  table.lay_out(shards);
  table.bind({.dtype = precision}, {});

  StagedBatch largest(devices.backend(), config.model, config.micro_tokens, tensor.rank(), tensor.size());
  DryBackend backend;
  Arena arena;
  Workspace workspace;
  ParameterAccess access;
  Stage::Saved saved;
  for (const Sample& sample : largest_samples(config.model, config.micro_tokens, tensor.size())) {
    largest.pack(std::array{&sample});
    arena.rewind();
    Pass pass{backend, &arena, workspace, tensor, access, largest.upload(backend, arena), training};
    stage.forward(pass, saved, {});
    if (training) stage.backward(pass, saved, {});
    arena.rewind();
    pass.training = false;
    stage.forward(pass, saved, {});
  }

  const int64_t floats = table.elements() * size_of(DType::fp32);
  const int64_t state =
      optimizer_bytes(config.optimizer, table.elements() / shards, table.elements(), devices.data().size());
  return {.weights = table.elements() * size_of(precision),
          .gradients = training ? floats : 0,
          .optimizer = (precision == DType::fp32 ? 0 : floats / shards) + (training ? state : 0),
          .activations = arena.peak() + workspace.block.peak() + workspace.scratch.peak(),
          .block = workspace.block.peak(),
          .scratch = workspace.scratch.peak()};
}

Replica::Replica(const Devices& devices, const ReplicaConfig& config, const MemoryPlan& memory)
    : devices_(devices),
      config_(config),
      table_(devices.tensor().rank(), devices.tensor().size()),
      stage_(whole_model(config_, table_)),
      parameters_(devices.backend(), table_, devices.tensor(), devices.data(), config.state),
      position_table_(devices.backend(), config.model, config.longest),
      activations_(devices.backend(), DType::byte, 1, memory.activations),
      arena_(activations_->as<std::byte>() + memory.block + memory.scratch,
             memory.activations - memory.block - memory.scratch),
      workspace_{{activations_->data, memory.block}, {activations_->as<std::byte>() + memory.block, memory.scratch}} {}

MicroBatches Replica::make_micro_batches() const {
  return {devices_.backend(), config_.model, config_.micro_tokens, devices_.tensor().rank(), devices_.tensor().size()};
}

Pass Replica::begin_pass(const StagedBatch& batch, const Tensor& loss_sum) {
  arena_.rewind();
  return {.backend = devices_.backend(),
          .arena = &arena_,
          .workspace = workspace_,
          .tensor_group = devices_.tensor(),
          .parameters = parameters_,
          .batch = batch.upload(devices_.backend(), arena_),
          .loss_sum = loss_sum,
          .loss = config_.loss,
          .position_table = *position_table_,
          .longest = config_.longest};
}

void Replica::evaluate(const MicroBatches& batches, const Tensor& loss_sum) {
  for (const StagedBatch& batch : batches.staged()) {
    Pass pass = begin_pass(batch, loss_sum);
    stage_.forward(pass, saved_, {});
  }
}

void Replica::compute_gradients(const MicroBatches& batches, const Tensor& loss_sum, float gradient_scale) {
  parameters_.begin_step();
  for (const StagedBatch& batch : batches.staged()) {
    Pass pass = begin_pass(batch, loss_sum);
    pass.training = true;
    pass.gradient_scale = gradient_scale;
    stage_.forward(pass, saved_, {});
    if (&batch == &batches.staged().back()) parameters_.begin_last_micro_batch();
    stage_.backward(pass, saved_, {});
  }
  parameters_.finish_reduction();
}

}  // namespace megatrain
