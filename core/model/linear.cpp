#include "core/model/linear.hpp"

namespace megatrain {
namespace {

std::vector<Parameter> each_named(const std::vector<std::string>& names, const Parameter& kind) {
  std::vector<Parameter> parameters(names.size(), kind);
  for (size_t i = 0; i < names.size(); ++i) parameters[i].name = names[i] + "/" + kind.name;
  return parameters;
}

/// Room for the whole group's rows, given this rank's. A lone rank needs no second copy.
Tensor room_for_all(Pass& pass, const Tensor& own) {
  const int ranks = pass.tensor_group.size();
  return ranks == 1 ? own : pass.arena.take(own.dtype, own.rows * ranks, own.cols);
}

Tensor gather_rows(Pass& pass, const Tensor& own) {
  const Tensor all = room_for_all(pass, own);
  pass.tensor_group.wait(pass.backend, pass.tensor_group.all_gather(pass.backend, own, all));
  return all;
}

/// `compute` fills in this rank's term for all rows. Gives the sum of the terms for this rank's rows.
template <class Compute>
Tensor sum_to_own_rows(Pass& pass, const Tensor& operand, int64_t width, const Compute& compute) {
  const Tensor own = pass.arena.take(operand.dtype, operand.rows / pass.tensor_group.size(), width);
  const Arena::Scope scope(pass.arena);
  const Tensor term = room_for_all(pass, own);
  compute(term);
  pass.tensor_group.wait(pass.backend, pass.tensor_group.reduce_scatter(pass.backend, term, own));
  return own;
}

/// `compute` fills in a result for all rows from the gathered `own`.
template <class Compute>
Tensor from_gathered_rows(Pass& pass, const Tensor& own, int64_t width, const Compute& compute) {
  const Tensor result = pass.arena.take(own.dtype, own.rows * pass.tensor_group.size(), width);
  const Arena::Scope scope(pass.arena);
  compute(gather_rows(pass, own), result);
  return result;
}

}  // namespace

Linear::Linear(ParameterTable& table, const std::vector<std::string>& names, int64_t inputs, int64_t outputs,
               Split split, Distribution initial)
    : weight_(table.declare(each_named(names, {"weight", outputs, inputs, initial, split}))),
      bias_(table.declare(
          each_named(names, {"bias", 0, outputs, {}, split == Split::rows ? Split::columns : Split::none}))) {}

void Linear::multiply(Pass& pass, const Tensor& x, const Tensor& y, const Tensor& bias) const {
  pass.backend.gemm({.a = x, .b = weight_.value, .c = y, .transpose_b = true, .bias = bias});
}

void Linear::input_gradient(Pass& pass, const Tensor& d_y, const Tensor& d_x) const {
  pass.backend.gemm({.a = d_y, .b = weight_.value, .c = d_x});
}

void Linear::add_weight_gradient(Pass& pass, const Tensor& x, const Tensor& d_y) const {
  pass.backend.gemm({.a = d_y, .b = x, .c = weight_.gradient, .transpose_a = true, .accumulate = true});
}

void Linear::add_bias_gradient(Pass& pass, const Tensor& d_y) const {
  launch(pass.backend, AddColumnSums{d_y, bias_.gradient});
}

Tensor ColumnParallelLinear::forward(Pass& pass, Linear::Saved& saved, const Tensor& x) const {
  saved.x = x;
  return from_gathered_rows(pass, x, linear_.outputs(), [&](const Tensor& all, const Tensor& y) {
    linear_.multiply(pass, all, y, linear_.bias());
  });
}

Tensor ColumnParallelLinear::backward_input(Pass& pass, Linear::Saved& saved, const Tensor& d_y) const {
  saved.d_y = d_y;
  return sum_to_own_rows(pass, d_y, linear_.inputs(),
                         [&](const Tensor& d_x) { linear_.input_gradient(pass, d_y, d_x); });
}

void ColumnParallelLinear::backward_weights(Pass& pass, const Linear::Saved& saved) const {
  const Arena::Scope scope(pass.arena);
  linear_.add_bias_gradient(pass, saved.d_y);
  linear_.add_weight_gradient(pass, gather_rows(pass, saved.x), saved.d_y);
}

Branch RowParallelLinear::forward(Pass& pass, Linear::Saved& saved, const Tensor& x) const {
  saved.x = x;
  return {sum_to_own_rows(pass, x, linear_.outputs(), [&](const Tensor& y) { linear_.multiply(pass, x, y, {}); }),
          linear_.bias()};
}

Tensor RowParallelLinear::backward_input(Pass& pass, Linear::Saved& saved, const Tensor& d_y) const {
  saved.d_y = d_y;
  return from_gathered_rows(pass, d_y, linear_.inputs(),
                            [&](const Tensor& all, const Tensor& d_x) { linear_.input_gradient(pass, all, d_x); });
}

void RowParallelLinear::backward_weights(Pass& pass, const Linear::Saved& saved) const {
  const Arena::Scope scope(pass.arena);
  linear_.add_bias_gradient(pass, saved.d_y);
  linear_.add_weight_gradient(pass, saved.x, gather_rows(pass, saved.d_y));
}

}  // namespace megatrain
