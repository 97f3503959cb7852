#include "core/model/feed_forward.hpp"

#include "core/kernels/activation_kernels.hpp"

namespace megatrain {
namespace {

std::vector<LinearPart> up_parts(const ModelConfig& model, const std::string& name) {
  const LinearPart up{name + "/up", Role::up, model.ffn};
  if (model.activation != Activation::swiglu) return {up};
  return {{name + "/gate", Role::up, model.ffn}, up};
}

}  // namespace

FeedForward::FeedForward(const Blueprint& plan, const std::string& name)
    : up_(plan, up_parts(plan.model, name)),
      down_(plan, name + "/down", Role::down, plan.model.ffn),
      activation_(plan.model.activation),
      columns_(plan.own(plan.model.ffn)),
      dropout_(plan.dropout(plan.model.activation_dropout, name + "/activation")) {}

Tensor FeedForward::forward(Pass& pass, Saved& saved, const Tensor& x, const Skip& skip,
                            const RowCoordinates& all_rows) const {
  saved.rows = all_rows;
  saved.before_activation = up_.forward(pass, saved.up, x);  // [rows, ffn], or twice that
  const Arena::Scope scope(pass.workspace.scratch);
  Arena& arena = pass.recompute == Recompute::selective ? pass.workspace.scratch : *pass.arena;
  return down_.forward(pass, saved.down, activate(pass, saved, arena), skip);
}

Tensor FeedForward::backward_input(Pass& pass, Saved& saved, const Tensor& d_y, const Tensor& d_skip) const {
  const Tensor d_activated = down_.backward_input(pass, saved.down, d_y);
  drop(pass, saved, d_activated);
  const Tensor d_up = activation_ == Activation::swiglu ? pass.arena->take_like(saved.before_activation) : d_activated;
  launch(pass.backend, ActivateBackward{activation_, saved.before_activation, d_activated, d_up});
  return up_.backward_input(pass, saved.up, d_up, d_skip);
}

void FeedForward::backward_weights(Pass& pass, const Saved& saved) const {
  up_.backward_weights(pass, saved.up, [&] {
    const Arena::Scope scope(pass.workspace.scratch);
    const Tensor x =
        pass.recompute == Recompute::selective ? activate(pass, saved, pass.workspace.scratch) : saved.down.x;
    down_.backward_weights(pass, {x, saved.down.d_y});
  });
}

Tensor FeedForward::activate(Pass& pass, const Saved& saved, Arena& arena) const {
  const Tensor activated = arena.take(saved.before_activation.dtype, saved.before_activation.rows, columns_.count);
  launch(pass.backend, Activate{activation_, saved.before_activation, activated});
  drop(pass, saved, activated);
  return activated;
}

void FeedForward::drop(Pass& pass, const Saved& saved, const Tensor& values) const {
  if (pass.dropout(dropout_).rate > 0) launch(pass.backend, DropColumns{values, columns_.first, dropout_, saved.rows});
}

}  // namespace megatrain
