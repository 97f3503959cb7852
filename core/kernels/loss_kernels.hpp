#pragma once

#include "core/kernels/launch.hpp"

// Cross entropy over a vocabulary that is cut twice: among tensor ranks, and on each into tiles of columns. Only one
// tile's fp32 logits exist at a time. What is kept of them is their exponentials, in the compute precision, whose
// rounding is relative and so harmless however large the logits are.
namespace megatrain {

/// What some columns of a row's logits come to.
struct LogitSummary {
  static constexpr int64_t floats = 3;

  float most;         ///< the largest logit
  float total;        ///< the sum of exp(logit - most)
  float label_logit;  ///< or 0, if the label is in another column
};

/// Which classes a tile's columns stand for. Columns past them are padding.
struct LogitTile {
  Range classes{};
  Tensor labels{};   ///< int32 [rows]; a row with a negative one has no loss and no gradient
  Tensor weights{};  ///< [rows, columns]: proportional to exp(logit - shift); absent if no gradient is wanted
  Tensor shifts{};   ///< fp32 [rows]
};

/// Adds a tile to its rows' summaries, and fills in its weights and shifts.
struct SummarizeLogits {
  LogitTile tile{};
  Tensor logits{};     ///< fp32 [rows, columns], before the bias
  Tensor bias{};       ///< [classes], or absent
  DType precision{};   ///< of the bias and the weights
  bool first = false;  ///< the summaries start here
  Tensor summaries{};  ///< a LogitSummary a row
  DECLARE_KERNEL;
};

/// Joins the ranks' summaries.
struct FinishLoss {
  Tensor parts{};      ///< a LogitSummary a row: all the rows of one rank, then of the next
  Tensor labels{};     ///< int32 [rows]
  Tensor summaries{};  ///< a LogitSummary a row
  Tensor losses{};     ///< fp32 [rows]
  DECLARE_KERNEL;
};

/// Turns a tile's weights into its logits' gradient, in place.
struct LogitGradient {
  LogitTile tile{};
  Tensor summaries{};  ///< over the whole vocabulary
  int64_t vocab = 0;
  float label_smoothing = 0;
  float z_loss = 0;
  float scale = 1;
  DECLARE_KERNEL;
};

/// output = logits + bias, on as many columns as `output` has.
struct CopyLogits {
  Tensor logits{}, output{};  ///< fp32
  Tensor bias{};              ///< may be absent
  DECLARE_KERNEL;
};

}  // namespace megatrain
