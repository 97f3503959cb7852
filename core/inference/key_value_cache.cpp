#include "core/inference/key_value_cache.hpp"

namespace megatrain {

KeyValueCache::KeyValueCache(Backend& backend, const ModelConfig& model, DType precision)
    : layers_(model.layers),
      kv_heads_(model.kv_heads),
      head_size_(model.head_size),
      precision_(precision),
      memory_(backend),
      own_(backend),
      source_(backend) {}

void KeyValueCache::reset(int64_t slots) {
  if (!std::in_range<int32_t>(slots)) throw OutOfMemory("the key/value cache cannot hold {} tokens", slots);
  table_ = {memory_.reserve(slots * slot_bytes()), precision_, 2 * layers_ * kv_heads_ * slots, head_size_};
  slots_ = slots;
  taken_ = 0;
}

Range KeyValueCache::take(int64_t count) {
  if (taken_ + count > slots_) throw Failure("{} slots were planned for keys and values and more are needed", slots_);
  return {std::exchange(taken_, taken_ + count), count};
}

void KeyValueCache::begin_pass() {
  for (Slots* slots : {&own_, &source_}) {
    slots->host_new.host.clear();
    slots->host_seen.clear();
  }
}

void KeyValueCache::add_whole(std::span<const int32_t> slots, std::span<const int32_t> source_slots) {
  std::ranges::copy(slots, std::back_inserter(own_.host_new.host));
  std::ranges::copy(source_slots, std::back_inserter(source_.host_new.host));
}

void KeyValueCache::add_last(std::span<const int32_t> slots, std::span<const int32_t> source_slots) {
  own_.host_new.host.push_back(slots.back());
  own_.host_seen.add(slots);
  source_.host_seen.add(source_slots);
}

void KeyValueCache::upload() {
  for (Slots* slots : {&own_, &source_}) {
    slots->new_ones = slots->host_new.upload();
    slots->seen = slots->host_seen.upload();
  }
}

void KeyValueCache::attend(Pass& pass, int site, const Attention& attention) {
  const Slots& slots = site % 2 == 0 ? own_ : source_;
  const auto part = [&](int index) { return table_.row_range(Range{0, table_.rows}.part(index, 2 * layers_)); };
  const KeptTokens kept{part(site / 2 * 2), part(site / 2 * 2 + 1), slots_};
  if (slots.new_ones) launch(pass.backend, KeepTokens{attention.key, attention.value, slots.new_ones, kept});
  if (slots.seen.count() == 0) return pass.backend.attention(attention);

  const Arena::Scope scope(pass.workspace.scratch);
  const Tensor weights = pass.workspace.scratch.take(DType::fp32, attention.heads * slots.seen.count(),
                                                     round_up(slots.host_seen.longest(), 16));
  launch(pass.backend, AttendToKept{attention.query, attention.output, kept, slots.seen, weights, attention.heads,
                                    attention.group(), attention.scale, attention.mask});
}

}  // namespace megatrain
