#include "parallel/planner/part_costs.hpp"

#include <map>
#include <utility>

#include "core/model/cost.hpp"
#include "core/model/stage.hpp"

namespace megatrain {
namespace {

/// A tensor group that only keeps time. Its transfers follow each other, beside the work that `counter` is given.
class TimedGroup final : public Communicator {
 public:
  TimedGroup(const Allocation& allocation, int ranks, const EffortCounter& counter, const Rates& rates)
      : Communicator(0, ranks), allocation_(allocation), group_{ranks}, counter_(counter), rates_(rates) {}

  Busy elapsed() const { return {seconds_of(counter_.effort(), rates_), waited_}; }

  Ticket all_reduce(Stream&, const Tensor& data) override { return start(allocation_.all_reduce(group_), data); }
  Ticket reduce_scatter(Stream&, const Tensor& whole, const Tensor&) override {
    return start(allocation_.gather(group_), whole);
  }
  Ticket all_gather(Stream&, const Tensor&, const Tensor& whole) override {
    return start(allocation_.gather(group_), whole);
  }
  Ticket exchange(Stream&, std::span<const Message> sends, std::span<const Message>) override {
    for (const Message& message : sends) start(allocation_.hop(group_), message.data);
    return {};
  }
  void wait(Stream&, Ticket) override { waited_ += std::max(free_at_ - elapsed().total(), 0.0); }
  void poll() override {}

 private:
  Ticket start(const TransferTime& time, const Tensor& data) {
    const double seconds = time(static_cast<double>(data.bytes()));
    free_at_ = std::max(free_at_, elapsed().total()) + seconds;
    waited_ += (1 - allocation_.machine.overlap) * seconds;
    return {};
  }

  const Allocation& allocation_;
  RankSet group_;
  const EffortCounter& counter_;
  Rates rates_;
  double waited_ = 0, free_at_ = 0;
};

/// Evenly spaced in the order of their lengths.
std::vector<const Sample*> typical_samples(const Workload& workload, int64_t count) {
  std::vector<const Sample*> sorted, chosen;
  for (const Sample& sample : workload.samples) sorted.push_back(&sample);
  std::ranges::stable_sort(sorted, {}, [](const Sample* sample) { return sample->lengths().tokens(); });
  for (int64_t i = 0; i < count; ++i) chosen.push_back(sorted[(2 * i + 1) * std::ssize(sorted) / (2 * count)]);
  return chosen;
}

/// The first part that costs what `part` does: the same place in its stack, and the same attention.
int64_t first_alike(const ModelConfig& model, int64_t part) {
  const bool encodes = part < model.encoder_layers;
  const Range stack = encodes ? Range{0, model.encoder_layers} : Range{model.encoder_layers, model.layers};
  if (part == stack.first || part >= stack.end() - 1) return part;
  return stack.first + 1 + (part - stack.first - 1) % (encodes ? 1 : std::ssize(model.attention));
}

}  // namespace

PartCost PartCost::plus(const PartCost& other, double sign) const {
  return {forward + other.forward * sign,
          backward + other.backward * sign,
          backward_input + other.backward_input * sign,
          backward_weights + other.backward_weights * sign,
          saved_bytes + other.saved_bytes * sign,
          gradient_bytes + other.gradient_bytes * sign,
          elements + other.elements * sign,
          buckets + other.buckets * sign,
          tied_uses + other.tied_uses * sign};
}

PartCosts::PartCosts(const Workload& workload, const Allocation& allocation, int64_t tensor, int64_t samples,
                     Recompute recompute) {
  const ReplicaConfig& config = workload.replica;
  const ModelConfig& model = config.model;
  const DType precision = config.precision;
  EffortCounter counter;
  TimedGroup group(allocation, static_cast<int>(tensor), counter, allocation.speed_of_rank(precision).rates);

  const std::vector<const Sample*> members = typical_samples(workload, samples);
  for (const Sample* sample : members) {
    tokens += static_cast<double>(sample->lengths().tokens());
    flops += 3 * forward_flops(model, sample->lengths());
  }
  StagedBatch staged(counter, model, static_cast<int64_t>(tokens), 0, group.size());
  staged.pack(members);

  ParameterTable table(0, group.size());
  std::map<int64_t, Stage> stages;
  for (int64_t part = 0; part < all_parts(model).count; ++part)
    stages.try_emplace(first_alike(model, part), Blueprint{model, table, {}}, Range{part, 1});
  table.lay_out(1);
  table.bind([&](int) { return std::pair{Tensor{nullptr, precision}, Tensor{}}; });

  Workspace workspace;
  ParameterAccess unsharded;
  std::map<int64_t, PartCost> costs;
  for (const auto& [part, stage] : stages) {
    Arena activations, gradients, boxes;
    Pass pass{.backend = counter,
              .arena = &activations,
              .workspace = workspace,
              .tensor_group = group,
              .parameters = unsharded,
              .batch = staged.shapes(),
              .training = true,
              .longest = config.longest,
              .recompute = recompute};
    const Boundary input = take_boundary(boxes, model, precision, pass.batch, part);
    boundary_bytes = std::max(boundary_bytes, static_cast<double>(boxes.used()));
    const Boundary d_output = take_boundary(boxes, model, precision, pass.batch, part + 1);
    Busy clock = group.elapsed();
    const auto lap = [&] {
      const Busy before = std::exchange(clock, group.elapsed());
      return clock - before;
    };

    PartCost& cost = costs[part];
    Stage::Saved saved;
    stage.forward(pass, saved, input);
    cost.forward = lap();
    pass.arena = &boxes;
    stage.backward(pass, saved, d_output);
    cost.backward = lap();
    pass.arena = &gradients;
    stage.backward_input(pass, saved, d_output);
    cost.backward_input = lap();
    stage.backward_weights(pass, saved);
    cost.backward_weights = lap();

    cost.saved_bytes = static_cast<double>(activations.peak());
    cost.gradient_bytes = static_cast<double>(gradients.peak());
    for (const int index : stage.buckets()) {
      const auto size = static_cast<double>(table.buckets()[index].size);
      if (table.buckets()[index].tied) {
        tied_elements = size;
        ++cost.tied_uses;
      } else {
        largest_bucket = std::max(largest_bucket, size);
        cost.elements += size;
        ++cost.buckets;
      }
    }
  }

  before_.resize(1);
  for (int64_t part = 0; part < all_parts(model).count; ++part)
    before_.push_back(before_.back().plus(costs.at(first_alike(model, part))));
  workspace_bytes = static_cast<double>(workspace.block.peak() + workspace.scratch.peak());
  const bool widens = precision != DType::fp32 && precision != allocation.machine.precision;
  gemm_scratch_bytes = static_cast<double>(widens ? counter.largest_operands() * size_of(DType::fp32)
                                                  : counter.largest_weights() * size_of(precision));
}

}  // namespace megatrain
