#include "core/model/linear.hpp"

#include "core/model/token_ring.hpp"

namespace megatrain {
namespace {

const Weight& declare_weight(const Blueprint& plan, const std::vector<LinearPart>& parts, int64_t inputs, Split split) {
  std::vector<Parameter> matrices;
  matrices.reserve(parts.size());
  for (const auto& [name, role, outputs] : parts)
    matrices.push_back({name + "/weight", outputs, inputs, initial_weights(plan.model, role, outputs, inputs), split});
  return plan.table.declare(matrices);
}

const Weight* declare_bias(const Blueprint& plan, const std::vector<LinearPart>& parts, Split split) {
  const bool is_qkv = parts.front().role == Role::query || parts.front().role == Role::key_or_value;
  if (plan.model.biases == Biases::none || (plan.model.biases == Biases::not_qkv && is_qkv)) return nullptr;
  std::vector<Parameter> vectors;
  vectors.reserve(parts.size());
  for (const LinearPart& part : parts)
    vectors.push_back({part.name + "/bias", 0, part.outputs, {}, split == Split::rows ? Split::columns : Split::none});
  return &plan.table.declare(vectors);
}

Tensor take_all_rows(Pass& pass, const Tensor& own, int64_t width) {
  return pass.arena->take(own.dtype, own.rows * pass.tensor_group.size(), width);
}

Tensor take_own_rows(Pass& pass, const Tensor& all, int64_t width) {
  return pass.arena->take(all.dtype, all.rows / pass.tensor_group.size(), width);
}

/// Leaves in `own` the sum of all ranks' products for this rank's rows. If there is an `addend`, this rank's own
/// product also adds that and `bias`.
void sum_products(Pass& pass, const Tensor& own, const Tensor& bias, const Tensor& addend,
                  FunctionRef<Gemm(Range, const Tensor&)> product) {
  sum_to_own_rows(pass, own, [&](Range rows, const Tensor& term) {
    Gemm gemm = product(rows, term);
    if (!addend || rows.first != pass.tensor_group.rank() * own.rows) return pass.backend.gemm(gemm);
    gemm.bias = bias;
    pass.backend.gemm_plus(gemm, addend);
  });
}

}  // namespace

Linear::Linear(const Blueprint& plan, const std::vector<LinearPart>& parts, int64_t inputs, Split split)
    : weight_(declare_weight(plan, parts, inputs, split)), bias_(declare_bias(plan, parts, split)) {}

Gemm Linear::product(const Tensor& x, const Tensor& y, const Tensor& bias) const {
  const Tensor b = weight_.by_columns ? weight_.value.reshaped(inputs(), outputs()) : weight_.value;
  return {.a = x, .b = b, .c = y, .transpose_b = !weight_.by_columns, .bias = bias};
}

void Linear::add_weight_gradient(Pass& pass, const Tensor& x, const Tensor& d_y) const {
  pass.backend.gemm({.a = d_y, .b = x, .c = weight_.gradient, .transpose_a = true, .accumulate = true});
}

void Linear::add_bias_gradient(Pass& pass, const Tensor& d_y) const {
  if (bias_ != nullptr) launch(pass.backend, AddColumnSums{d_y, bias_->gradient});
}

Tensor ColumnParallelLinear::forward(Pass& pass, Linear::Saved& saved, const Tensor& x) const {
  saved.x = x;
  const Tensor y = take_all_rows(pass, x, linear_.outputs());
  const Arena::Scope scope(pass.workspace.scratch);
  for_each_ranks_rows(pass, x, pass.workspace.scratch, [&](Range rows, const Tensor& part) {
    pass.backend.gemm(linear_.product(part, y.row_range(rows), linear_.bias()));
  });
  return y;
}

Tensor ColumnParallelLinear::backward_input(Pass& pass, Linear::Saved& saved, const Tensor& d_y,
                                            const Tensor& d_skip) const {
  saved.d_y = d_y;
  const Tensor d_x = take_own_rows(pass, d_y, linear_.inputs());
  sum_products(pass, d_x, {}, d_skip,
               [&](Range rows, const Tensor& term) { return linear_.input_gradient(d_y.row_range(rows), term); });
  return d_x;
}

void ColumnParallelLinear::backward_weights(Pass& pass, const Linear::Saved& saved,
                                            FunctionRef<void()> meanwhile) const {
  linear_.add_bias_gradient(pass, saved.d_y);
  const Arena::Scope scope(pass.workspace.scratch);
  linear_.add_weight_gradient(pass, gather_rows(pass, saved.x, meanwhile), saved.d_y);
}

Tensor RowParallelLinear::forward(Pass& pass, Linear::Saved& saved, const Tensor& x, const Skip& skip) const {
  saved.x = x;
  const Tensor y = take_own_rows(pass, x, linear_.outputs());
  const bool drops = skip.dropout.rate > 0;
  sum_products(pass, y, linear_.bias(), drops ? Tensor{} : skip.values,
               [&](Range rows, const Tensor& term) { return linear_.product(x.row_range(rows), term, {}); });
  if (drops) launch(pass.backend, AddResidual{y, linear_.bias(), skip.values, y, skip.dropout, skip.rows});
  return y;
}

Tensor RowParallelLinear::backward_input(Pass& pass, Linear::Saved& saved, const Tensor& d_y) const {
  const Tensor d_x = take_all_rows(pass, d_y, linear_.inputs());
  saved.d_y = for_each_ranks_rows(pass, d_y, *pass.arena, [&](Range rows, const Tensor& part) {
    pass.backend.gemm(linear_.input_gradient(part, d_x.row_range(rows)));
  });
  return d_x;
}

void RowParallelLinear::backward_weights(Pass& pass, const Linear::Saved& saved) const {
  const Range own = Range{0, saved.d_y.rows}.part(pass.tensor_group.rank(), pass.tensor_group.size());
  linear_.add_bias_gradient(pass, saved.d_y.row_range(own));
  linear_.add_weight_gradient(pass, saved.x, saved.d_y);
}

}  // namespace megatrain
