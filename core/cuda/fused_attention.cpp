#include "core/cuda/fused_attention.hpp"

#include "core/attention/filler.hpp"
#include "core/attention/tiled_attention.hpp"
#include "core/backend/memory.hpp"
#include "core/cuda/runtime.hpp"
#include "core/kernels/ragged_kernels.hpp"

namespace megatrain {
namespace {

/// What one pass needs besides the attention's own tensors.
struct Temporaries {
  Temporaries(Arena& arena, const RaggedShape& shape, int64_t workspace_bytes)
      : query_lengths(arena.take(DType::int32, 1, shape.segments)),
        key_lengths(arena.take_like(query_lengths)),
        query_offsets(arena.take(DType::int64, 1, shape.segments + 1)),
        key_offsets(arena.take_like(query_offsets)),
        output_offsets(arena.take_like(query_offsets)),
        log_sum_offsets(arena.take_like(query_offsets)),
        seed(arena.take(DType::int64, 1, 1)),
        seed_offset(arena.take_like(seed)),
        padded_log_sums(shape.pads_log_sums() ? arena.take(DType::fp32, shape.segments * shape.heads, shape.longest)
                                              : Tensor{}),
        workspace(arena.take(DType::byte, 1, workspace_bytes)) {}

  Tensor query_lengths, key_lengths, query_offsets, key_offsets, output_offsets, log_sum_offsets;
  Tensor seed, seed_offset, padded_log_sums, workspace;
};

Temporaries in_scratch(Stream& stream, const RaggedShape& shape, int64_t workspace_bytes) {
  Arena measure;
  [[maybe_unused]] const Temporaries sizes(measure, shape, workspace_bytes);
  Arena arena(stream.scratch(measure.peak()), measure.peak());
  return {arena, shape, workspace_bytes};
}

}  // namespace

FusedAttention::FusedAttention(Backend& backend, int gpu_capability, Notify notify)
    : backend_(backend), capability_(gpu_capability), notify_(std::move(notify)) {}

void FusedAttention::forward(const Attention& attention) {
  const AttentionGraph* graph = graph_for(attention, Direction::forward);
  if (graph == nullptr) return tiled_attention(backend_, attention);
  run(*graph, attention, nullptr);
  zero_filler(backend_, attention);
}

void FusedAttention::backward(const Attention& attention, const AttentionGradients& gradients) {
  const AttentionGraph* graph = graph_for(attention, Direction::backward);
  if (graph == nullptr) return tiled_attention_backward(backend_, attention, gradients);
  run(*graph, attention, &gradients);
  zero_filler(backend_, attention, gradients);
}

const AttentionGraph* FusedAttention::graph_for(const Attention& attention, Direction direction) {
  if (attention.segments.empty()) return nullptr;
  if (const std::string_view reason = unfit_for_cudnn(attention); !reason.empty()) {
    say_once(reason);
    return nullptr;
  }
  const RaggedShape shape(attention, capability_);
  // The two attentions draw different dropout, so then one must serve both passes.
  const Direction other = direction == Direction::forward ? Direction::backward : Direction::forward;
  if (shape.dropout > 0 && find_or_build(shape, other) == nullptr) return nullptr;
  const AttentionGraph* graph = find_or_build(shape, direction);
  if (graph != nullptr) say_once({});
  return graph;
}

const AttentionGraph* FusedAttention::find_or_build(const RaggedShape& shape, Direction direction) {
  const auto [entry, is_new] = graphs_.try_emplace({shape, direction});
  std::optional<AttentionGraph>& graph = entry->second;
  try {
    if (is_new && !cudnn_) cudnn_.emplace(handle_of(backend_));
    if (is_new) graph.emplace(*cudnn_, shape, direction);
  } catch (const CudnnDeclines& refusal) {
    say_once(refusal.what());
  }
  return graph ? &*graph : nullptr;
}

void FusedAttention::run(const AttentionGraph& graph, const Attention& attention, const AttentionGradients* gradients) {
  const Temporaries own = in_scratch(backend_, {attention, capability_}, graph.workspace_bytes());
  launch(backend_,
         DescribeSegments{attention.segment_starts, attention.key_starts, own.query_lengths, own.key_lengths,
                          own.query_offsets, own.key_offsets, own.output_offsets, own.log_sum_offsets,
                          attention.query.stride, attention.key.stride, attention.query.cols, attention.heads});
  if (attention.dropout.rate > 0) {
    const Segment& first = attention.segments.front();
    launch(backend_, SeedDropout{attention.dropout.key, first.sample, first.first_position, attention.first_head,
                                 own.seed, own.seed_offset});
  }
  RaggedOperands operands{.query = attention.query.data,
                          .key = attention.key.data,
                          .value = attention.value.data,
                          .output = attention.output.data,
                          .log_sums = own.padded_log_sums ? own.padded_log_sums.data : attention.log_sums.data,
                          .query_lengths = own.query_lengths.data,
                          .key_lengths = own.key_lengths.data,
                          .query_offsets = own.query_offsets.data,
                          .key_offsets = own.key_offsets.data,
                          .output_offsets = own.output_offsets.data,
                          .log_sum_offsets = own.log_sum_offsets.data,
                          .seed = own.seed.data,
                          .seed_offset = own.seed_offset.data,
                          .workspace = own.workspace.data};
  const bool is_backward = gradients != nullptr;
  if (is_backward) {
    operands.d_output = gradients->output.data;
    operands.d_query = gradients->query.data;
    operands.d_key = gradients->key.data;
    operands.d_value = gradients->value.data;
  }
  const MoveLogSums move{attention.segment_starts, attention.log_sums, own.padded_log_sums, is_backward};
  if (own.padded_log_sums && is_backward) launch(backend_, move);
  graph.run(*cudnn_, operands);
  if (own.padded_log_sums && !is_backward) launch(backend_, move);
}

void FusedAttention::say_once(std::string_view why_tiled) {
  if (said_.contains(why_tiled)) return;
  said_.emplace(why_tiled);
  if (notify_)
    notify_(why_tiled.empty() ? "Attention is cuDNN's."
                              : fmt::format("Attention is tiled, which is slower: {}", why_tiled));
}

}  // namespace megatrain
