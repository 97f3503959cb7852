#include "parallel/planner/layout_model.hpp"

#include <set>

#include "core/optimizer/optimizer.hpp"
#include "parallel/pipeline/replay.hpp"

namespace megatrain {
namespace {

constexpr double sum_bytes = size_of(DType::fp32);  // of a gradient, a master weight or a moment

/// Replaying more stage passes than this would take longer than it is worth.
constexpr int64_t most_replayed = 40'000;

double state_bytes(const OptimizerConfig& optimizer, double mastered, double held, int data_ranks) {
  return static_cast<double>(
      optimizer_bytes(optimizer, static_cast<int64_t>(mastered), static_cast<int64_t>(held), data_ranks));
}

}  // namespace

LayoutModel::LayoutModel(const Workload& workload, const Allocation& allocation, const Layout& layout,
                         const PartCosts& parts, std::span<const Range> cuts, int64_t micro_batches, double scale)
    : workload_(workload),
      allocation_(allocation),
      parts_(parts),
      layout_(layout),
      shape_(layout.pipeline_shape(true)),
      place_(layout, 0, static_cast<int>(allocation.ranks)),
      micro_batches_(micro_batches),
      scale_(scale),
      among_shards_(allocation.gather({place_.shard.size, layout.tensor})),
      message_(allocation.hop({layout.pipeline, allocation.ranks / layout.pipeline})(scale * parts.boundary_bytes)),
      ranks_(shape_.ranks) {
  stages_.reserve(cuts.size());
  for (const Range cut : cuts) {
    PartCost& rank = ranks_[stages_.size() % ranks_.size()];
    rank = rank.plus(stages_.emplace_back(with_traffic(parts.of(cut))));
  }
}

double LayoutModel::exposed(double transfer, double work) const {
  return transfer - std::min(allocation_.machine.overlap * transfer, work);
}

PartCost LayoutModel::with_traffic(PartCost stage) const {
  const auto weight_bytes = static_cast<double>(size_of(workload_.replica.precision));
  const double gather = layout_.zero >= 3 ? among_shards_(stage.elements * weight_bytes, stage.buckets) : 0;
  const double scatter = layout_.zero >= 2 ? among_shards_(stage.elements * sum_bytes, stage.buckets) : 0;
  const double message = message_ - message_in_flight();
  const double offload = layout_.offload ? scale_ * stage.saved_bytes / allocation_.machine.host_bandwidth : 0;
  const auto add = [&](Busy& pass, double beside, double alone) {
    pass = pass * scale_;
    pass.communication += exposed(beside, pass.compute) + alone;
  };
  add(stage.forward, gather, message + offload);
  add(stage.backward, gather + scatter, message + offload);
  add(stage.backward_input, gather, message + 2 * offload);
  add(stage.backward_weights, scatter, offload);
  return stage;
}

Busy LayoutModel::backward_of(const PartCost& cost) const {
  return shape_.backward == Backward::split ? cost.backward_input + cost.backward_weights : cost.backward;
}

Busy LayoutModel::once_a_step(const PartCost& rank) const {
  const OptimizerConfig& optimizer = workload_.replica.optimizer;
  const auto weight_bytes = static_cast<double>(size_of(workload_.replica.precision));
  const double tied = rank.tied_uses > 0 ? parts_.tied_elements : 0;
  const double held = rank.elements + tied, mastered = held / place_.shard.size;
  // Gradients are cleared, measured and applied, and the state is read and written.
  const double state = sum_bytes * mastered + state_bytes(optimizer, mastered, held, place_.data.size);
  const double bytes = sum_bytes * ((layout_.zero >= 2 ? mastered : held) + 2 * mastered) + weight_bytes * mastered +
                       (optimizer.kind == OptimizerConfig::Kind::lamb ? 3 : 2) * state;
  const double update = bytes / allocation_.speed_of_rank(workload_.replica.precision).rates[Rates::memory_bytes];

  const auto all_reduce = [&](int64_t ranks, int64_t stride) { return allocation_.all_reduce({ranks, stride}); };
  const TransferTime among_replicas = all_reduce(place_.replica.size, layout_.tensor * place_.shard.size);
  const auto summing = [&](double elements, double buckets, bool scatters) {
    return (scatters ? among_shards_(elements * sum_bytes, buckets) : 0) +
           among_replicas(elements * sum_bytes / place_.shard.size, buckets);
  };
  // Buckets travel beside the last backward pass and the first forward one, but for one in each. Chunks come round
  // sooner.
  const double beside = (1 - 1 / std::max(rank.buckets, 1.0)) * (shape_.chunks > 1 ? 2 : 1);
  double waiting = exposed(summing(rank.elements, rank.buckets, layout_.zero < 2), beside * backward_of(rank).compute) +
                   (tied > 0 ? summing(tied, 1, true) : 0);
  if (optimizer.kind == OptimizerConfig::Kind::onebit_adam)
    waiting = 2 * allocation_.gather({place_.data.size, layout_.tensor})(held / 8);
  const double published = layout_.zero >= 3 ? tied : held;
  waiting += exposed(among_shards_(published * weight_bytes, layout_.zero >= 3 ? 1 : rank.buckets),
                     beside * rank.forward.compute);
  if (tied > 0 && shape_.ranks > 1)
    waiting += all_reduce(2, allocation_.ranks / 2)(tied * sum_bytes / place_.shard.size);
  waiting += all_reduce(allocation_.ranks, 1).latency + 3 * all_reduce(place_.data.size, layout_.tensor).latency;
  return {update, waiting};
}

PredictedStep LayoutModel::add_up(double pipeline) const {
  const auto seconds_of = [&](const PartCost& rank) { return a_micro_batch(rank).total(); };
  const Busy busiest = a_micro_batch(std::ranges::max(ranks_, {}, seconds_of)) * static_cast<double>(micro_batches_);
  const Busy busy =
      busiest + std::ranges::max(once_a_step(ranks_.front()), once_a_step(ranks_.back()), {}, &Busy::total);
  const double idle = shape_.ranks > 1 ? std::max(pipeline - busiest.total(), 0.0) : 0;
  const double messages = std::min(waiting_for_messages(), idle);
  return {busy.compute, busy.communication + messages, idle - messages};
}

/// Plain 1F1B has nothing else to do while its messages travel.
double LayoutModel::waiting_for_messages() const {
  const bool is_plain = shape_.chunks == 1 && shape_.backward == Backward::whole;
  return static_cast<double>(2 * (shape_.ranks - 1) + (is_plain ? micro_batches_ : 0)) * message_in_flight();
}

PredictedStep LayoutModel::rough_time() const {
  double slowest = 0, all = 0;
  for (const PartCost& rank : ranks_) {
    slowest = std::max(slowest, a_micro_batch(rank).total());
    all += a_micro_batch(rank).total();
  }
  const auto count = static_cast<double>(micro_batches_);
  const bool splits = shape_.backward == Backward::split;
  const double filled = count * slowest + (all - slowest) / shape_.chunks / (splits ? 3 : 1);
  const double one_through = (splits ? 2.0 / 3 : 1) * all + (count - 1) * slowest / shape_.chunks;
  return add_up(std::max(filled, one_through) + waiting_for_messages());
}

double LayoutModel::replayed(int64_t micro_batches) const {
  std::vector<StageTimes> times;
  for (const PartCost& stage : stages_) {
    const double weights = stage.backward_weights.total();
    times.push_back({stage.forward.total(), backward_of(stage).total() - weights, weights, message_in_flight()});
  }
  return replay(shape_, make_schedule(shape_, static_cast<int>(micro_batches)), times);
}

PredictedStep LayoutModel::time() const {
  const int64_t steady = 3 * int64_t{shape_.ranks};
  if (shape_.ranks == 1 || std::min(micro_batches_, steady) * shape_.stages() > most_replayed) return rough_time();
  if (micro_batches_ <= steady) return add_up(replayed(micro_batches_));
  const double start = replayed(steady);
  const double a_round = start - replayed(steady - shape_.ranks);  // as each further one takes
  return add_up(start + a_round * static_cast<double>(micro_batches_ - steady) / shape_.ranks);
}

LayoutModel::Bytes LayoutModel::rough_bytes(int64_t micro_tokens) const {
  const ReplicaConfig& config = workload_.replica;
  const auto weight_bytes = static_cast<double>(size_of(config.precision));
  const double scale = static_cast<double>(micro_tokens) / parts_.tokens;
  const auto passes = static_cast<double>(ceil_div(workload_.sequences(), place_.data.size) * shape_.chunks);
  Bytes most;
  for (int number = 0; number < shape_.ranks; ++number) {
    const PartCost& rank = ranks_[number];
    const double tied = rank.tied_uses > 0 ? parts_.tied_elements : 0;
    const double held = rank.elements + tied, mastered = held / place_.shard.size;
    const auto kept_from = [&](int zero) {
      return layout_.zero < zero ? held
                                 : std::min(rank.elements / place_.shard.size + 2 * parts_.largest_bucket + tied, held);
    };
    const double parameters = weight_bytes * kept_from(3) + sum_bytes * kept_from(2) +
                              (config.precision == DType::fp32 ? 0 : sum_bytes * mastered) +
                              state_bytes(config.optimizer, mastered, held, place_.data.size);
    const double put_off = shape_.backward == Backward::split ? number + 1 : 0;
    const double slots = std::min(shape_.passes_ahead(number) + std::max(put_off, 1.0), passes);
    const double saved = (slots * rank.saved_bytes + std::min(put_off, passes) * rank.gradient_bytes) / shape_.chunks;
    if (layout_.offload) most.offloaded = std::max(most.offloaded, scale * saved);
    most.device = std::max(most.device, parameters + scale * ((layout_.offload ? 0 : saved) + parts_.workspace_bytes));
  }
  return most;
}

std::vector<int> LayoutModel::distinct_ranks() const {
  std::set<int> chosen;
  // Earlier ranks hold more activations, and later ones more gradients.
  for (const bool from_last : {false, true}) {
    std::set<std::vector<double>> kinds;
    for (int i = 0; i < shape_.ranks && (!from_last || shape_.backward == Backward::split); ++i) {
      const int rank = from_last ? shape_.ranks - 1 - i : i;
      double largest = 0;
      for (int chunk = 0; chunk < shape_.chunks; ++chunk)
        largest = std::max(largest, stages_[shape_.stage(rank, chunk)].saved_bytes);
      if (kinds.insert({ranks_[rank].elements, ranks_[rank].tied_uses, largest}).second) chosen.insert(rank);
    }
  }
  return {chosen.begin(), chosen.end()};
}

}  // namespace megatrain
