#include "core/inference/predictor.hpp"

#include <bit>
#include <cmath>

#include "core/backend/dry_backend.hpp"

namespace megatrain {
namespace {

int64_t count_targets(std::span<const Sample> samples) {
  int64_t count = 0;
  for (const Sample& sample : samples) count += sample.targets();
  return count;
}

}  // namespace

void throw_not_finite() {
  throw Failure("The model's output is not finite. Its weights are not, or it needs --precision fp32.");
}

Predictor::Predictor(Backend& backend, ModelConfig model, DType precision)
    : backend_(backend),
      model_(std::move(model)),
      precision_(precision),
      stage_({model_, table_, {}}, all_parts(model_)),
      activations_(backend),
      sums_(backend),
      ranges_(backend) {
  table_.lay_out(1);
  for (const Bucket& bucket : table_.buckets()) bucket_starts_.push_back(bucket_starts_.back() + bucket.size);
}

std::vector<Shard> Predictor::allocate_weights(int copy, int copies) {
  weights_ = Buffer(backend_, precision_, 1, bucket_starts_.back());
  const auto memory_of = [&](int bucket) {
    return weights_->elements({bucket_starts_[bucket], table_.buckets()[bucket].size});
  };
  table_.bind([&](int bucket) { return std::pair(memory_of(bucket), Tensor{}); });
  std::vector<Shard> shards;
  for (const Slice& slice : table_.slices())
    shards.push_back(whole_shard(slice, memory_of(slice.bucket), slice.offset, copy, copies));
  return shards;
}

Outputs Predictor::forward(std::span<const Sample> samples, AttentionMemory* memory,
                           FunctionRef<Outputs(Pass&)> choose) {
  std::vector<const Sample*> pointers;
  int64_t tokens = 0, longest = 1;
  for (const Sample& sample : samples) {
    pointers.push_back(&sample);
    tokens += sample.lengths().tokens();
    longest = std::max({longest, sample.first_position + std::ssize(sample.input), std::ssize(sample.source)});
  }
  if (tokens > most_tokens_ || !staged_) {
    most_tokens_ = std::max(2 * tokens, batch_tokens());
    staged_ = std::make_unique<StagedBatch>(backend_, model_, most_tokens_, 0, 1);
  }
  if (longest > most_positions_) {
    most_positions_ = static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(longest)));
    positions_ = std::make_unique<PositionTable>(backend_, model_, most_positions_);
  }
  staged_->pack(pointers);

  const auto walk = [&](Backend& backend, Arena& arena, Workspace& workspace, ParameterAccess& access) {
    LocalCommunicator alone(0, 1);
    Pass pass{.backend = backend,
              .arena = &arena,
              .workspace = workspace,
              .tensor_group = alone,
              .parameters = access,
              .batch = staged_->upload(backend, arena),
              .position_table = **positions_,
              .longest = most_positions_,
              .memory = memory};
    pass.outputs = choose(pass);
    stage_.forward(pass, saved_, {});
    return pass.outputs;
  };
  DryBackend dry;
  Arena arena;
  Workspace workspace;
  ParameterAccess resident;
  walk(dry, arena, workspace, resident);
  auto* next =
      static_cast<std::byte*>(activations_.reserve(arena.peak() + workspace.block.peak() + workspace.scratch.peak()));
  for (Arena* planned : {&workspace.block, &workspace.scratch, &arena})
    *planned = Arena(std::exchange(next, next + planned->peak()), planned->peak());
  return walk(backend_, arena, workspace, passing_ ? *passing_ : resident);
}

std::span<const float> Predictor::fetch(const Tensor& values) {
  fetched_.resize(values.size());
  backend_.copy(values.data, fetched_.data(), values.bytes());
  backend_.synchronize();
  if (!std::ranges::all_of(fetched_, [](float value) { return std::isfinite(value); })) throw_not_finite();
  return fetched_;
}

std::vector<double> Predictor::log_likelihoods(std::span<const Sample> samples) {
  const Outputs outputs = forward(samples, nullptr, [](Pass& pass) {
    return Outputs{.losses = pass.arena->take(DType::fp32, 1, pass.batch.labels.cols)};
  });
  auto loss = fetch(outputs.losses.elements({0, count_targets(samples)})).begin();
  std::vector<double> sums;
  for (const Sample& sample : samples) {
    double& sum = sums.emplace_back();
    for (int64_t left = sample.targets(); left > 0; --left) sum -= *loss++;
  }
  return sums;
}

Tensor Predictor::logits(std::span<const Sample> samples, AttentionMemory* memory) {
  const Outputs outputs = forward(samples, memory, [&](Pass& pass) {
    return Outputs{.logits = pass.arena->take(DType::fp32, pass.batch.labels.cols, model_.vocab)};
  });
  return outputs.logits.row_range({0, count_targets(samples)});
}

std::span<const float> Predictor::host_logits(std::span<const Sample> samples) {
  return fetch(logits(samples, nullptr));
}

std::span<const float> Predictor::summed_states(std::span<const Sample> samples, int64_t layers,
                                                std::span<const Range> ranges) {
  const Side side = model_.objective == Objective::seq2seq ? Side::source : Side::input;
  std::vector<Sample> whole;  // only rows with a label come out of the last layer
  for (const Sample& sample : samples) {
    whole.push_back(side == Side::source ? Sample{.input = {0}, .labels = {no_label}, .source = sample.input}
                                         : Sample{.input = sample.input, .labels = sample.input});
  }
  const Outputs outputs = forward(whole, nullptr, [&](Pass& pass) {
    return Outputs{.hidden = pass.arena->take(precision_, pass.batch.tokens(side).ids.cols, model_.hidden),
                   .hidden_layers = layers};
  });
  ranges_.host.clear();
  for (const Range range : ranges)
    ranges_.host.insert(ranges_.host.end(), {static_cast<int32_t>(range.first), static_cast<int32_t>(range.count)});
  Tensor sums{nullptr, DType::fp32, std::ssize(ranges), model_.hidden};
  sums.data = sums_.reserve(sums.bytes());
  launch(backend_, SumRowRanges{outputs.hidden, ranges_.upload(), sums});
  return fetch(sums);
}

}  // namespace megatrain
