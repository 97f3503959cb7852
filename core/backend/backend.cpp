#include "core/backend/backend.hpp"

#include "core/attention/tiled_attention.hpp"
#include "core/kernels/layer_kernels.hpp"

namespace megatrain {

void Backend::gemm_plus(const Gemm& product, const Tensor& addend) {
  Gemm plain = product;
  plain.bias = {};
  gemm(plain);
  launch(*this, AddResidual{.branch = product.c, .bias = product.bias, .residual = addend, .output = product.c});
}

void Backend::attention(const Attention& attention) { tiled_attention(*this, attention); }

void Backend::attention_backward(const Attention& attention, const AttentionGradients& gradients) {
  tiled_attention_backward(*this, attention, gradients);
}

void Backend::for_each_task(int64_t tasks, FunctionRef<void(Stream&, int64_t)> task) {
  for (int64_t index = 0; index < tasks; ++index) task(*this, index);
}

}  // namespace megatrain
