#pragma once

#include "core/model/initial_weights.hpp"
#include "core/model/pass.hpp"

// Between a row-parallel layer and the next column-parallel one, tensor ranks hold different rows at full width.
// Between a column-parallel layer and its row-parallel one, they hold all rows and different columns.
// A weight gradient is one GEMM over all rows, as each GEMM reads and writes all of its fp32 sums.
namespace megatrain {

struct LinearPart {
  std::string name;
  Role role;
  int64_t outputs;
};

/// y = x W^T + b on whatever rows and slice of W it is given.
class Linear {
 public:
  /// Several parts are stacked, so that one GEMM gives all their outputs side by side.
  Linear(const Blueprint& plan, const std::vector<LinearPart>& parts, int64_t inputs, Split split);

  int64_t inputs() const { return weight_.value.cols; }
  int64_t outputs() const { return weight_.value.rows; }
  Tensor bias() const { return bias_ != nullptr ? bias_->value : Tensor{}; }

  Gemm product(const Tensor& x, const Tensor& y, const Tensor& bias) const;
  Gemm input_gradient(const Tensor& d_y, const Tensor& d_x) const { return {.a = d_y, .b = weight_.value, .c = d_x}; }
  void add_weight_gradient(Pass& pass, const Tensor& x, const Tensor& d_y) const;
  void add_bias_gradient(Pass& pass, const Tensor& d_y) const;

  struct Saved {
    Tensor x, d_y;
  };

 private:
  const Weight& weight_;
  const Weight* bias_;
};

/// Takes this rank's rows, and computes this rank's share of the outputs for all rows.
class ColumnParallelLinear {
 public:
  ColumnParallelLinear(const Blueprint& plan, const std::vector<LinearPart>& parts)
      : linear_(plan, parts, plan.model.hidden, Split::rows) {}

  Tensor forward(Pass& pass, Linear::Saved& saved, const Tensor& x) const;
  /// The input's gradient + `d_skip`, if there is one.
  Tensor backward_input(Pass& pass, Linear::Saved& saved, const Tensor& d_y, const Tensor& d_skip = {}) const;
  /// It needs all ranks' inputs again, and they travel beside the work that `meanwhile` queues.
  void backward_weights(
      Pass& pass, const Linear::Saved& saved, FunctionRef<void()> meanwhile = [] {}) const;

 private:
  Linear linear_;
};

/// The skip connection that a residual branch's output joins, after dropout.
struct Skip {
  Tensor values;
  Dropout dropout;
  RowCoordinates rows;
};

/// Takes this rank's share of the inputs, and leaves each rank the sum for its own rows.
class RowParallelLinear {
 public:
  RowParallelLinear(const Blueprint& plan, const std::string& name, Role role, int64_t inputs)
      : linear_(plan, {{name, role, plan.model.hidden}}, inputs, Split::columns) {}

  /// skip + dropout(x W^T + b).
  Tensor forward(Pass& pass, Linear::Saved& saved, const Tensor& x, const Skip& skip) const;
  Tensor backward_input(Pass& pass, Linear::Saved& saved, const Tensor& d_y) const;
  void backward_weights(Pass& pass, const Linear::Saved& saved) const;

 private:
  Linear linear_;
};

}  // namespace megatrain
