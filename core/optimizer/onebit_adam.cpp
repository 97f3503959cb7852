#include "core/optimizer/onebit_adam.hpp"

#include <utility>

namespace megatrain {

OnebitAdam::OnebitAdam(Backend& backend, const OptimizerConfig& config, std::span<const Shard> shards,
                       const OptimizerGroups& groups, std::span<const Tensor> slice_gradients)
    : ShardOptimizer(backend, config, shards), groups_(groups), local_norm_(backend, slice_gradients) {
  if (slice_gradients.size() != shards.size()) throw Failure("1-bit Adam needs the gradient of each whole slice");
  const int ranks = groups.data.size();
  // Whole bytes of signs. The last ranks' parts may be short or empty.
  const auto part_size = [&](const Tensor& slice) { return round_up(ceil_div(slice.size(), ranks), 8); };
  int64_t held = 0, served = 0, scale_bytes = 0;
  for (const Tensor& slice : slice_gradients) {
    places_.push_back({held, slice.size()});
    held += round_up(slice.size(), 16);
    served += part_size(slice);
    if (slice) scale_bytes += size_of(DType::fp32);
  }
  worker_.values = Buffer(backend, DType::fp32, 1, held);
  server_.values = Buffer(backend, DType::fp32, 1, served);
  const int64_t message_bytes = round_up(scale_bytes + served / 8, 16);
  outgoing_ = Buffer(backend, DType::byte, ranks, message_bytes);
  incoming_ = Buffer(backend, DType::byte, ranks, message_bytes);

  std::vector<SignChunk> worked_chunks, served_chunks;
  int64_t served_before = 0, scale = 0;
  for (size_t i = 0; i < slice_gradients.size(); ++i) {
    const Tensor& gradient = slice_gradients[i];
    if (!gradient) continue;
    const auto add_part = [&](std::vector<SignChunk>& chunks, Range part, const Tensor& values, int64_t message,
                              int64_t sharing_scale) {
      for_each_chunk({0, part.count}, [&](Range range) {
        chunks.push_back({.values = values.elements(range).as<float>(),
                          .gradient = gradient.elements(part).elements(range).as<float>(),
                          .signs = message + scale_bytes + (served_before + range.first) / 8,
                          .scale = message + scale,
                          .inverse_size = 1.0F / static_cast<float>(sharing_scale),
                          .count = static_cast<int32_t>(range.count),
                          .tensor = static_cast<int32_t>(i),
                          .writes_scale = range.first == 0});
      });
    };
    for (int rank = 0; rank < ranks; ++rank) {
      const Range part = Range{0, gradient.size()}.chunk(rank, part_size(gradient));
      add_part(worked_chunks, part, worker_.values->elements(places_[i]).elements(part), rank * message_bytes,
               gradient.size());
      if (rank == groups.data.rank())
        add_part(served_chunks, part, server_.values->elements({served_before, part.count}), 0, part.count);
    }
    served_before += part_size(gradient);
    scale += size_of(DType::fp32);
  }
  worker_.chunks = {backend, worked_chunks};
  worker_.squares = {backend, worked_chunks, std::ssize(shards), 1};
  server_.chunks = {backend, served_chunks};
  server_.squares = {backend, served_chunks, std::ssize(shards), 1};

  // Each rank starts with another peer, so that not all send to one at once.
  for (int distance = 0; distance < ranks; ++distance) {
    const int to = (groups.data.rank() + distance) % ranks, from = (groups.data.rank() + ranks - distance) % ranks;
    sends_.push_back({outgoing_->row_range({to, 1}), to});
    receives_.push_back({incoming_->row_range({from, 1}), from});
  }
}

void OnebitAdam::add_squared_norm(const OptimizerStep& step, const Tensor& total) {
  step.compressed ? local_norm_.add_squared(backend(), total) : ShardOptimizer::add_squared_norm(step, total);
}

void OnebitAdam::update(const OptimizerStep& step, const Tensor& squared_norm) {
  const Update update = arguments(step, squared_norm);
  if (!step.compressed) return launch(backend(), AdamUpdate{update, uncorrected_moments()});
  if (!std::exchange(compressing_, true)) start_compressing();
  exchange_momentum(update.gradient);
  launch(backend(), FrozenAdamUpdate{update, static_cast<float>(config().eps)});
}

/// The errors start as zeros. Within a group each element has one holder, so the sum that joins the shards is exact.
void OnebitAdam::start_compressing() {
  for (size_t i = 0; i < places_.size(); ++i) {
    if (const Tensor first = moment(0, i))
      backend().copy(first.data, worker_.values->elements(places_[i]).elements(shards()[i].elements).data,
                     first.bytes());
  }
  groups_.shards.wait(backend(), groups_.shards.all_reduce(backend(), *worker_.values));
  launch(backend(), ScaleValues{*worker_.chunks, static_cast<float>(config().betas[0])});
}

void OnebitAdam::exchange_momentum(const GradientScale& step) {
  Stream& stream = backend();
  Communicator& data = groups_.data;
  const double beta1 = config().betas[0];
  // A rank's gradient is its share of the mean, and the servers average the ranks.
  const auto gain = static_cast<float>((1 - beta1) * data.size());
  launch(stream, AddGradient{*worker_.chunks, step, gain, worker_.squares.by_chunk()});
  launch(stream, EncodeSigns{*worker_.chunks, step, worker_.squares.sum(stream), *outgoing_});
  data.wait(stream, data.exchange(stream, sends_, receives_));

  const Tensor reply = outgoing_->row_range({data.rank(), 1});
  launch(stream, AddMessages{*server_.chunks, step, *incoming_, server_.squares.by_chunk()});
  launch(stream, EncodeSigns{*server_.chunks, step, server_.squares.sum(stream), reply});
  data.wait(stream, data.all_gather(stream, reply, *outgoing_));
  launch(stream, DecodeSigns{*worker_.chunks, step, *outgoing_, static_cast<float>(beta1)});
}

}  // namespace megatrain
