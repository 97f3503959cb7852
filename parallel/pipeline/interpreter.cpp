#include "parallel/pipeline/interpreter.hpp"

namespace megatrain {

ActivationPlan Interpreter::count_arenas(const ReplicaConfig& config, int pipeline_rank) {
  const auto steady = [&](bool training) {
    const PipelineShape shape = config.layout.pipeline_shape(training);
    return make_schedule(shape, steady_micro_batches(shape), pipeline_rank);
  };
  const ActionList list = steady(config.training);
  const int64_t passes = config.most_samples * config.layout.pipeline_shape(config.training).chunks;
  ActivationPlan plan;
  plan.slots.count = plan.host_slots.count = std::min<int64_t>(list.slots, passes);
  plan.gradient_slots.count = plan.host_gradient_slots.count = std::min<int64_t>(list.gradient_slots, passes);
  plan.inboxes.count = std::max(list.inboxes, steady(false).inboxes);
  plan.outboxes.count = ActionList::outboxes;
  plan.block.count = plan.scratch.count = 1;
  return plan;
}

Interpreter::Interpreter(Backend& backend, const ReplicaConfig& config, const ModelShare& share,
                         ShardedParameters& parameters, const Links& links, const ActivationPlan& plan)
    : backend_(backend),
      config_(config),
      share_(share),
      parameters_(parameters),
      links_(links),
      position_table_(backend, config.model, config.longest),
      arenas_{{backend, plan.slots},
              {backend, plan.gradient_slots},
              {backend, plan.inboxes},
              {backend, plan.outboxes},
              {backend, plan.block},
              {backend, plan.scratch},
              {backend, plan.host_slots, Memory::staging},
              {backend, plan.host_gradient_slots, Memory::staging}},
      workspace_{arenas_.block[0], arenas_.scratch[0]},
      in_flight_(plan.slots.count),
      received_(plan.inboxes.count),
      sent_(plan.outboxes.count) {}

ActivationPlan Interpreter::needed() const {
  return {{arenas_.slots.needed(), arenas_.gradient_slots.needed(), arenas_.inboxes.needed(), arenas_.outboxes.needed(),
           ArenaSizes{1, workspace_.block.peak()}, ArenaSizes{1, workspace_.scratch.peak()},
           arenas_.host_slots.needed(), arenas_.host_gradient_slots.needed()}};
}

void Interpreter::run(std::span<const StagedBatch> batches, const Tensor& loss_sum,
                      std::optional<float> gradient_scale) {
  const PipelineShape shape = config_.layout.pipeline_shape(gradient_scale.has_value());
  const auto [entry, is_new] = lists_.try_emplace({shape.backward, batches.size()});
  if (is_new) entry->second = make_schedule(shape, static_cast<int>(batches.size()), links_.pipeline.rank());

  Pass pass{.backend = backend_,
            .arena = nullptr,
            .workspace = workspace_,
            .tensor_group = links_.tensor,
            .parameters = parameters_,
            .batch = {},
            .training = gradient_scale.has_value(),
            .loss_sum = loss_sum,
            .gradient_scale = gradient_scale.value_or(1),
            .loss = config_.loss,
            .position_table = *position_table_,
            .longest = config_.longest,
            .recompute = config_.layout.recompute};
  for (std::span<const Action> left = entry->second.actions; !left.empty(); left = left.subspan(1)) {
    const Action& action = left.front();
    if (action.work == Work::exchange) {
      exchange(action, batches);
    } else {
      expect_buckets(left);
      compute(action, batches[action.micro_batch], pass);
    }
  }
  links_.pipeline.wait(backend_, last_exchange_);
}

void Interpreter::compute(const Action& action, const StagedBatch& staged, Pass& pass) {
  const bool forward = action.work == Work::forward;
  const Stage& stage = share_.chunk(action.chunk).stage;
  const int before = action.chunk * links_.pipeline.size() + links_.pipeline.rank(), after = before + 1;
  auto& [batch, saved] = in_flight_.at(action.slot);
  const auto arena_of = [&](Arenas& slots, Arenas& gradient_slots) {
    if (action.work == Work::backward_weights) return &gradient_slots[action.gradient_slot];
    return forward ? &slots.emptied(action.slot) : &gradient_slots.emptied(action.gradient_slot);
  };
  pass.arena = arena_of(arenas_.slots, arenas_.gradient_slots);
  pass.host = config_.layout.offload ? arena_of(arenas_.host_slots, arenas_.host_gradient_slots) : nullptr;
  if (forward) batch = staged.upload(backend_, *pass.arena);
  pass.batch = batch;

  Boundary input;
  if (action.inbox != no_box) {
    links_.pipeline.wait(backend_, received_[action.inbox]);
    input = boundary_in(arenas_.inboxes.emptied(action.inbox), staged, forward ? before : after);
  }
  if (action.work == Work::backward_weights) return stage.backward_weights(pass, saved);
  const Boundary output = forward                         ? stage.forward(pass, saved, input)
                          : action.work == Work::backward ? stage.backward(pass, saved, input)
                                                          : stage.backward_input(pass, saved, input);
  if (action.outbox == no_box) return;
  links_.pipeline.wait(backend_, sent_[action.outbox]);
  const Boundary room = boundary_in(arenas_.outboxes.emptied(action.outbox), staged, forward ? after : before);
  if (room.stream) pass.copy_into(room.stream, output.stream);
  if (room.encoded) pass.copy_into(room.encoded, output.encoded);
}

void Interpreter::exchange(const Action& action, std::span<const StagedBatch> batches) {
  const int ranks = links_.pipeline.size();
  sends_.clear();
  receives_.clear();
  for (const Transfer& out : action.sends) sends_.push_back({arenas_.outboxes[out.box].contents(), out.to % ranks});
  for (const Transfer& in : action.receives) {
    Arena& box = arenas_.inboxes.emptied(in.box);
    boundary_in(box, batches[in.micro_batch], std::max(in.from, in.to));
    receives_.push_back({box.contents(), in.from % ranks});
  }
  last_exchange_ = links_.pipeline.exchange(backend_, sends_, receives_);
  for (const Transfer& out : action.sends) sent_[out.box] = last_exchange_;
  for (const Transfer& in : action.receives) received_[in.box] = last_exchange_;
}

/// Those of the next two actions that read weights.
void Interpreter::expect_buckets(std::span<const Action> actions) {
  expected_.clear();
  int wanted = 2;
  for (const Action& action : actions) {
    if (action.work == Work::exchange || action.work == Work::backward_weights) continue;
    const std::vector<int>& buckets = share_.chunk(action.chunk).buckets;
    const auto added = expected_.insert(expected_.end(), buckets.begin(), buckets.end());
    if (action.work != Work::forward) std::reverse(added, expected_.end());
    if (--wanted == 0) break;
  }
  parameters_.expect(expected_);
}

Boundary Interpreter::boundary_in(Arena& box, const StagedBatch& staged, int stage) const {
  return take_boundary(box, config_.model, config_.precision, staged.shapes(), share_.cuts()[stage].first);
}

}  // namespace megatrain
