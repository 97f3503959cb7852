#include "parallel/planner/effort.hpp"

#include "core/kernels/activation_kernels.hpp"
#include "core/kernels/loss_kernels.hpp"

namespace megatrain {
namespace {

using enum ByKind::Kind;

/// What one kernel does, besides being launched.
struct KernelWork {
  int64_t bytes = 0, exponentials = 0, draws = 0;
};

int64_t bytes_of(const auto&... tensors) { return (tensors.bytes() + ...); }
int64_t draws_of(const Dropout& dropout, const Tensor& values) { return dropout.rate > 0 ? values.size() : 0; }
int64_t exponentials_of(Activation kind, const Tensor& values) { return kind == Activation::relu ? 0 : values.size(); }

KernelWork work_of(const Convert& k) { return {bytes_of(k.from, k.to)}; }
KernelWork work_of(const AddResidual& k) {
  return {bytes_of(k.branch, k.residual, k.output), 0, draws_of(k.dropout, k.output)};
}
KernelWork work_of(const LayerNorm& k) { return {bytes_of(k.input, k.input, k.output)}; }
KernelWork work_of(const LayerNormBackward& k) { return {bytes_of(k.input, k.d_output, k.d_skip, k.d_input)}; }
KernelWork work_of(const LayerNormGradients& k) { return {bytes_of(k.input, k.d_output)}; }
KernelWork work_of(const AddColumnSums& k) { return {k.input.bytes()}; }
KernelWork work_of(const Rotate& k) { return {2 * k.heads.bytes()}; }
KernelWork work_of(const Embed& k) { return {3 * k.output.bytes()}; }
KernelWork work_of(const EmbedBackward& k) { return {3 * k.d_output.bytes()}; }
KernelWork work_of(const TakeRows& k) { return {2 * k.output.bytes()}; }
KernelWork work_of(const AddToTotal& k) { return {k.values.bytes()}; }
KernelWork work_of(const Activate& k) { return {bytes_of(k.input, k.output), exponentials_of(k.kind, k.output)}; }
KernelWork work_of(const ActivateBackward& k) {
  return {bytes_of(k.input, k.d_output, k.d_input), exponentials_of(k.kind, k.d_output)};
}
KernelWork work_of(const DropColumns& k) { return {2 * k.values.bytes(), 0, k.values.size()}; }
KernelWork work_of(const SummarizeLogits& k) { return {bytes_of(k.logits, k.tile.weights), k.logits.size() / 2}; }
KernelWork work_of(const FinishLoss& k) { return {k.parts.bytes()}; }
KernelWork work_of(const LogitGradient& k) { return {2 * k.tile.weights.bytes()}; }

template <class... Kernels>
KernelWork work_of_any(const std::type_info& type, const void* kernel) {
  KernelWork result;
  if (((type == typeid(Kernels) && (result = work_of(*static_cast<const Kernels*>(kernel)), true)) || ...))
    return result;
  throw Failure("the planner has no price for the kernel {}", type.name());
}

/// Scores are computed in tiles, and so some that the mask hides.
double scores_computed(const AttentionMask& mask, const Segment& segment) {
  constexpr double hidden_a_query = 64;
  const auto queries = static_cast<double>(round_up(segment.rows.count, 16));
  const auto keys = static_cast<double>(round_up(segment.keys.count, 16));
  const double window = std::min<double>(mask.window, keys);
  double seen = keys;
  if (mask.kind == AttentionMask::Kind::causal) seen = keys / 2;
  if (mask.kind == AttentionMask::Kind::local) seen = window - window * window / (2 * keys) + hidden_a_query;
  if (mask.kind == AttentionMask::Kind::chunked) seen = window / 2 + mask.prefix();
  return queries * std::min(seen + hidden_a_query, keys);
}

}  // namespace

double seconds_of(const Effort& effort, const Rates& rates) {
  double seconds = 0;
  for (size_t kind = 0; kind < effort.size(); ++kind) seconds += effort[kind] / rates[kind];
  return seconds;
}

void EffortCounter::gemm(const Gemm& gemm) {
  effort_[launches] += 1;
  effort_[gemm_flops] += 2 * static_cast<double>(gemm.m() * round_up(gemm.n(), 16)) * static_cast<double>(gemm.k());
  effort_[gemm_bytes] += static_cast<double>(bytes_of(gemm.a, gemm.b) + (gemm.accumulate ? 2 : 1) * gemm.c.bytes());
  largest_weights_ = std::max(largest_weights_, gemm.b.size());
  largest_operands_ = std::max(largest_operands_, gemm.a.size() + gemm.b.size() + gemm.c.size());
}

void EffortCounter::copy(const void*, void*, int64_t bytes) {
  effort_[launches] += 1;
  effort_[kernel_bytes] += 2 * static_cast<double>(bytes);
}

void EffortCounter::zero(const Tensor& tensor) {
  effort_[launches] += 1;
  effort_[kernel_bytes] += static_cast<double>(tensor.bytes());
}

void EffortCounter::attend(const Attention& attention, bool backward) {
  double pairs = 0, rows = 0;
  for (const Segment& segment : attention.segments) {
    pairs += scores_computed(attention.mask, segment) * attention.heads;
    rows += static_cast<double>(round_up(segment.rows.count, 16) * attention.heads);
  }
  effort_[launches] += 1;
  effort_[attention_flops] += (backward ? 10 : 4) * pairs * static_cast<double>(round_up(attention.head_size(), 16));
  effort_[scores] += (backward ? 2 : 1) * pairs;
  effort_[attention_rows] += (backward ? 2 : 1) * rows;
  effort_[kernel_bytes] += static_cast<double>((backward ? 5 : 2) * bytes_of(attention.query, attention.key));
  if (attention.dropout.rate > 0) effort_[draws] += pairs;
}

void EffortCounter::rehearse(const std::type_info& type, const void* kernel) {
  const KernelWork work = work_of_any<AddResidual, AddColumnSums, LayerNorm, LayerNormBackward, LayerNormGradients,
                                      Activate, ActivateBackward, SummarizeLogits, LogitGradient, Rotate, DropColumns,
                                      Convert, Embed, EmbedBackward, TakeRows, AddToTotal, FinishLoss>(type, kernel);
  effort_[launches] += 1;
  effort_[kernel_bytes] += static_cast<double>(work.bytes);
  effort_[exponentials] += static_cast<double>(work.exponentials);
  effort_[draws] += static_cast<double>(work.draws);
}

}  // namespace megatrain
