#include "core/cpu/cpu_gemm.hpp"

#include "core/cpu/pack_panels.hpp"
#include "core/cpu/thin_gemm.hpp"
#include "core/cpu/threads.hpp"
#include "core/kernels/layer_kernels.hpp"

namespace megatrain {

CpuGemm::CpuGemm(Backend& memory, bool in_task)
    : matmul_(memory, in_task ? 1 : thread_count()), panels_(memory), widened_(memory) {
  if (!in_task) blocked_sum_.emplace(memory);
}

void CpuGemm::run(Stream& stream, const Gemm& batch) {
  if (is_thin(batch)) return thin_gemm(batch);
  const bool native = batch.a.dtype == DType::fp32 || (batch.a.dtype == DType::bf16 && has_bf16_);
  for (int64_t index = 0; index < batch.batch; ++index) {
    Gemm gemm = batch;
    gemm.a.data = batch.a.elements({index * batch.a_step, 0}).data;
    gemm.b.data = batch.b.elements({index * batch.b_step, 0}).data;
    gemm.c.data = batch.c.elements({index * batch.c_step, 0}).data;
    native ? multiply(stream, gemm) : multiply_widened(stream, gemm);
  }
}

/// oneDNN packs a plain `b` again for every few hundred rows of `a`. Under a tall `a`, packing it once is faster.
void CpuGemm::multiply(const Stream& stream, const Gemm& gemm) {
  std::byte* panels = nullptr;
  if (takes_panels_ && gemm.a.dtype == DType::bf16 && gemm.m() >= 256) {
    panels = static_cast<std::byte*>(panels_.reserve(panel_bytes(gemm.k(), gemm.n())));
    pack_panels(gemm.b, gemm.transpose_b, panels);
  }
  const bool may_block = blocked_sum_ && (panels != nullptr || gemm.a.dtype == DType::fp32);
  if (may_block && blocked_sum_->suits(gemm)) return blocked_sum_->run(gemm, panels, stream.profile());
  matmul_.run(gemm, panels, stream.profile());
}

void CpuGemm::multiply_widened(Stream& stream, const Gemm& gemm) {
  const int64_t floats = gemm.a.size() + gemm.b.size() + gemm.bias.size() + gemm.c.size();
  const int64_t bytes = floats * size_of(DType::fp32) + 4 * Arena::alignment;
  Arena arena(widened_.reserve(bytes), bytes);
  const auto widen = [&](const Tensor& tensor, bool needs_values) {
    if (!tensor || tensor.dtype == DType::fp32) return tensor;
    const Tensor wide = arena.take(DType::fp32, tensor.rows, tensor.cols);
    if (needs_values) launch(stream, Convert{tensor, wide});
    return wide;
  };
  Gemm wide = gemm;
  wide.a = widen(gemm.a, true);
  wide.b = widen(gemm.b, true);
  wide.bias = widen(gemm.bias, true);
  wide.c = widen(gemm.c, false);
  multiply(stream, wide);
  if (gemm.c.dtype != DType::fp32) launch(stream, Convert{wide.c, gemm.c});
}

}  // namespace megatrain
