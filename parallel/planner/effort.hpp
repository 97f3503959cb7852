#pragma once

#include <array>

#include "core/backend/dry_backend.hpp"

namespace megatrain {

/// Something for each kind of work that takes a device time. An operation takes the sum of its amounts over the rates.
struct ByKind : std::array<double, 10> {
  enum Kind : uint8_t {
    launches,
    gemm_flops,
    gemm_bytes,  ///< of operands, which is what makes a thin GEMM slow
    attention_flops,
    scores,          ///< through the softmax, counting the backward pass's as more
    attention_rows,  ///< times heads, which is what makes a short sequence slow
    kernel_bytes,    ///< of activations, which may still be in a cache
    exponentials,
    draws,        ///< of dropout
    memory_bytes  ///< of the optimizer, which are in no cache
  };
};

struct Effort : ByKind {};
/// Amounts a second.
struct Rates : ByKind {};

double seconds_of(const Effort& effort, const Rates& rates);

/// Adds up what the operations that it is given would take.
class EffortCounter final : public DryBackend {
 public:
  const Effort& effort() const { return effort_; }
  /// The most that the elements of one GEMM's weights, and of all its operands, have come to.
  int64_t largest_weights() const { return largest_weights_; }
  int64_t largest_operands() const { return largest_operands_; }

  void gemm(const Gemm& gemm) override;
  void copy(const void*, void*, int64_t bytes) override;
  void zero(const Tensor& tensor) override;
  void attention(const Attention& attention) override { attend(attention, false); }
  void attention_backward(const Attention& attention, const AttentionGradients&) override { attend(attention, true); }
  /// Throws a Failure for a kernel that it has no price for.
  void rehearse(const std::type_info& type, const void* kernel) override;

 private:
  void attend(const Attention& attention, bool backward);

  Effort effort_{};
  int64_t largest_weights_ = 0, largest_operands_ = 0;
};

}  // namespace megatrain
