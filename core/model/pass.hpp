#pragma once

#include "core/communicator.hpp"
#include "core/model/loss_config.hpp"
#include "core/model/micro_batch.hpp"
#include "core/model/parameters.hpp"

namespace megatrain {

enum class Recompute : uint8_t {
  none,
  selective,  ///< each feed-forward layer's activation, which costs no GEMM
  full        ///< each block, from its input
};

/// Memory that holds nothing between one call of a stage and the next, and so serves all micro-batches in flight.
struct Workspace {
  Arena block;    ///< one block's gradients, and those of its activations that are not kept
  Arena scratch;  ///< one operation's temporaries
};

/// What a pass without training gives besides the loss. These need a tensor group of one; each may be absent.
struct Outputs {
  Tensor losses{};  ///< fp32 [target rows]: each one's cross entropy
  Tensor logits{};  ///< fp32 [target rows, vocab], in place of any loss
  /// [rows, hidden]: the residual stream after `hidden_layers` of the model's layers, where the pass then ends. After
  /// the last of them it has only the target rows, and the final norm.
  Tensor hidden{};
  int64_t hidden_layers = 0;
};

struct Pass;

/// Keeps a decoder's keys and values from one pass to the next.
class AttentionMemory {
 public:
  virtual ~AttentionMemory() = default;
  /// Takes the back end's place. `site` is twice the layer, plus 1 for cross-attention, which has no key or value
  /// unless this pass has sources.
  virtual void attend(Pass& pass, int site, const Attention& attention) = 0;
};

/// One micro-batch on its way through the model. Layers keep nothing of it: what they save for the backward pass lies
/// in its arena, so several can be in flight.
struct Pass {
  Backend& backend;
  Arena* arena;  ///< for results, and what is saved
  Workspace& workspace;
  Communicator& tensor_group;
  ParameterAccess& parameters;
  MicroBatch batch;
  bool training = false;  ///< dropout is on, and a backward pass follows

  Tensor loss_sum{};         ///< fp64 [1]; the head adds each target's cross entropy to it
  float gradient_scale = 1;  ///< the loss scale over the step's target count
  LossConfig loss{};
  Tensor position_table{};  ///< see position_table.hpp
  int64_t longest = 0;      ///< the most rows in any segment of the run

  Recompute recompute = Recompute::none;
  Arena* host = nullptr;  ///< if there is one, blocks offload what they save to it

  Outputs outputs{};
  AttentionMemory* memory = nullptr;

  Dropout dropout(const Dropout& site) const { return training ? site : Dropout{}; }

  /// `values` after dropout at `site`, in new memory unless nothing is dropped. Its backward pass is the same.
  Tensor dropped(const Tensor& values, const Dropout& site, const RowCoordinates& rows) {
    if (dropout(site).rate == 0) return values;
    const Tensor output = arena->take_like(values);
    launch(backend, AddResidual{.branch = values, .output = output, .dropout = site, .coordinates = rows});
    return output;
  }

  /// Copies `values` to the start of `room`, and gives that part of it.
  Tensor copy_into(const Tensor& room, const Tensor& values) {
    backend.copy(values.data, room.data, values.bytes());
    return room.reshaped(values.rows, values.cols);
  }
};

/// What layers are built from.
struct Blueprint {
  const ModelConfig& model;
  ParameterTable& table;
  RandomKey dropout_key;

  Dropout dropout(double rate, std::string_view site) const {
    return {static_cast<float>(rate), dropout_key.derive(site)};
  }
  /// This tensor rank's part of `count` heads, columns or ids.
  Range own(int64_t count) const { return Range{0, count}.part(table.tensor_rank(), table.tensor_size()); }
};

}  // namespace megatrain
