#pragma once

#include <map>
#include <optional>
#include <set>

#include "core/cuda/cuda_backend.hpp"
#include "core/cuda/cudnn_graphs.hpp"

namespace megatrain {

/// Attention by cuDNN, or the tiled one where cuDNN declines.
class FusedAttention : Immovable {
 public:
  FusedAttention(Backend& backend, int gpu_capability, Notify notify);

  void forward(const Attention& attention);
  void backward(const Attention& attention, const AttentionGradients& gradients);

 private:
  /// Null where the tiled attention must serve.
  const AttentionGraph* graph_for(const Attention& attention, Direction direction);
  const AttentionGraph* find_or_build(const RaggedShape& shape, Direction direction);
  void run(const AttentionGraph& graph, const Attention& attention, const AttentionGradients* gradients);
  /// Without a reason, it says that cuDNN runs.
  void say_once(std::string_view why_tiled);

  Backend& backend_;
  int capability_;
  Notify notify_;
  std::set<std::string, std::less<>> said_;
  std::optional<CudnnHandle> cudnn_;  ///< loaded by the first attention that could use it
  std::map<std::pair<RaggedShape, Direction>, std::optional<AttentionGraph>> graphs_;
};

}  // namespace megatrain
