#include "core/model/head.hpp"

#include "core/kernels/activation_kernels.hpp"

namespace megatrain {
namespace {

bool has_final_norm(const ModelConfig& model) { return model.norms == NormPlacement::pre; }
bool has_transform(const ModelConfig& model) { return model.objective == Objective::masked; }

/// BERT's head follows its blocks. RoBERTa's and ESM's have GELU whatever those have.
Activation head_activation(const ModelConfig& model) {
  return model.family == Family::bert && model.activation != Activation::swiglu ? model.activation : Activation::gelu;
}

template <class Make>
auto only_if(bool wanted, const Make& make) {
  return wanted ? std::optional(make()) : std::nullopt;
}

}  // namespace

Head::Head(const Blueprint& plan)
    : bucket_(
          only_if(has_final_norm(plan.model) || has_transform(plan.model), [&] { return plan.table.open_bucket(); })),
      final_norm_(only_if(has_final_norm(plan.model), [&] { return Norm(plan, "final_norm"); })),
      transform_(only_if(has_transform(plan.model),
                         [&] {
                           const int64_t width = plan.model.hidden;
                           return Transform{{plan, {{"head/dense", Role::head, width}}, width, Split::none},
                                            {plan, "head/norm"},
                                            head_activation(plan.model)};
                         })),
      output_(plan) {}

std::vector<int> Head::buckets() const {
  std::vector<int> all = output_.buckets();
  if (bucket_) all.insert(all.begin(), *bucket_);
  return all;
}

void Head::forward(Pass& pass, Saved& saved, const Tensor& x) const {
  if (bucket_) pass.parameters.acquire(*bucket_);
  Tensor features = final_norm_ ? final_norm_->forward(pass, saved.final_norm, x) : x;
  if (transform_ && !pass.outputs.hidden) {
    saved.dense.x = features;
    saved.before_activation = pass.arena->take_like(x);
    pass.backend.gemm(transform_->dense.product(features, saved.before_activation, transform_->dense.bias()));
    const Tensor activated = pass.arena->take_like(x);
    launch(pass.backend, Activate{transform_->activation, saved.before_activation, activated});
    features = transform_->norm.forward(pass, saved.norm, activated);
  }
  if (bucket_) pass.parameters.release(*bucket_);
  if (pass.outputs.hidden) {
    pass.copy_into(pass.outputs.hidden, features);
  } else {
    saved.d_features = output_.forward(pass, features);
  }
}

Tensor Head::backward_input(Pass& pass, Saved& saved) const {
  Tensor d_x = saved.d_features;
  if (!bucket_) return d_x;
  pass.parameters.acquire(*bucket_);
  if (transform_) {
    const Tensor d_dense = saved.dense.d_y = transform_->norm.backward_input(pass, saved.norm, d_x);
    launch(pass.backend, ActivateBackward{transform_->activation, saved.before_activation, d_dense, d_dense});
    d_x = pass.arena->take_like(d_dense);
    pass.backend.gemm(transform_->dense.input_gradient(d_dense, d_x));
  }
  if (final_norm_) d_x = final_norm_->backward_input(pass, saved.final_norm, d_x);
  pass.parameters.release(*bucket_);
  return d_x;
}

void Head::backward_weights(Pass& pass, const Saved& saved) const {
  if (!bucket_) return;
  pass.parameters.open_gradients(*bucket_);
  if (transform_) {
    transform_->norm.backward_weights(pass, saved.norm);
    transform_->dense.add_weight_gradient(pass, saved.dense.x, saved.dense.d_y);
    transform_->dense.add_bias_gradient(pass, saved.dense.d_y);
  }
  if (final_norm_) final_norm_->backward_weights(pass, saved.final_norm);
  pass.parameters.gradients_ready(*bucket_);
}

}  // namespace megatrain
