#pragma once

#include "core/model/pass.hpp"

namespace megatrain {

/// LayerNorm, or RMSNorm, which has no bias.
class Norm {
 public:
  Norm(const Blueprint& plan, const std::string& name)
      : gain_(plan.table.declare({{name + "/weight", 0, plan.model.hidden, {Distribution::Kind::constant, 1.0F}}})),
        bias_(plan.model.norm == NormKind::rms ? nullptr
                                               : &plan.table.declare({{name + "/bias", 0, plan.model.hidden}})),
        epsilon_(static_cast<float>(plan.model.norm_epsilon)) {}

  struct Saved {
    Tensor x, statistics, d_y;
  };

  Tensor forward(Pass& pass, Saved& saved, const Tensor& x) const {
    saved.x = x;
    saved.statistics = pass.arena->take(DType::fp32, x.rows, 2);
    const Tensor y = pass.arena->take_like(x);
    launch(pass.backend, LayerNorm{x, gain_.value, centers() ? bias_->value : Tensor{}, y, saved.statistics, epsilon_});
    return y;
  }

  /// The input's gradient + `d_skip`, if there is one.
  Tensor backward_input(Pass& pass, Saved& saved, const Tensor& d_y, const Tensor& d_skip = {}) const {
    saved.d_y = d_y;
    const Tensor d_x = pass.arena->take_like(d_y);
    launch(pass.backend, LayerNormBackward{saved.x, gain_.value, saved.statistics, d_y, d_skip, d_x, centers()});
    return d_x;
  }

  void backward_weights(Pass& pass, const Saved& saved) const {
    launch(pass.backend, LayerNormGradients{saved.x, saved.statistics, saved.d_y, gain_.gradient,
                                            centers() ? bias_->gradient : Tensor{}});
  }

 private:
  bool centers() const { return bias_ != nullptr; }

  const Weight& gain_;
  const Weight* bias_;
  float epsilon_;
};

}  // namespace megatrain
