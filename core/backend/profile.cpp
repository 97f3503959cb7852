#include "core/backend/profile.hpp"

namespace megatrain {
namespace {

const char* label_of(const Gemm& gemm) {
  return gemm.transpose_a ? "gemm_weight_gradient" : gemm.transpose_b ? "gemm_forward" : "gemm_input_gradient";
}

}  // namespace

Profile::Scope::Scope(Profile* profile, const Gemm& gemm)
    : Scope(profile, label_of(gemm), 2 * static_cast<double>(gemm.batch * gemm.c.size() * gemm.k())) {}

StreamClock* Profile::clock_for(const char* label, double flops) {
  Entry& entry = entries_[label];
  if (!entry.clock) entry.clock = make_clock_();
  entry.flops += flops;
  return entry.clock.get();
}

StreamClock* Profile::turn_to(StreamClock* next) {
  if (current_ != nullptr) current_->stop();
  if (next != nullptr) next->start();
  return std::exchange(current_, next);
}

}  // namespace megatrain
