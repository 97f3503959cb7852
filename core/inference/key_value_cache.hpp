#pragma once

#include "core/inference/transfers.hpp"
#include "core/model/pass.hpp"

namespace megatrain {

/// A decoder's keys and values, in slots of one token. A sequence is a list of slots, so beams share a common past and
/// their source without any copy.
class KeyValueCache final : public AttentionMemory {
 public:
  KeyValueCache(Backend& backend, const ModelConfig& model, DType precision);

  int64_t slot_bytes() const { return 2 * layers_ * kv_heads_ * head_size_ * size_of(precision_); }
  /// Forgets everything, and makes room for this many slots.
  void reset(int64_t slots);
  Range take(int64_t count);

  /// Before a pass: `begin_pass`, one kind of `add` for each of its samples in turn, and `upload`.
  void begin_pass();
  /// The pass has all of this sequence, and its source.
  void add_whole(std::span<const int32_t> slots, std::span<const int32_t> source_slots);
  /// The pass has only its last token.
  void add_last(std::span<const int32_t> slots, std::span<const int32_t> source_slots);
  void upload();

  void attend(Pass& pass, int site, const Attention& attention) override;

 private:
  /// For self-attention, or for cross-attention.
  struct Slots {
    explicit Slots(Backend& backend) : host_new(backend), host_seen(backend) {}

    Mirrored<int32_t> host_new;  ///< of this pass's keys
    MirroredLists host_seen;     ///< by each query; none in a pass of whole sequences
    Tensor new_ones;
    Lists seen;
  };

  int64_t layers_, kv_heads_, head_size_;
  DType precision_;
  GrowingBuffer memory_;
  Tensor table_;  ///< [layers * 2 * kv_heads * slots, head_size]
  int64_t slots_ = 0, taken_ = 0;
  Slots own_, source_;
};

}  // namespace megatrain
