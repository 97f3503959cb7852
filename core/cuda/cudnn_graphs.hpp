#pragma once

#include <cuda_runtime_api.h>

#include <memory>
#include <string>

#include "core/cuda/ragged_shape.hpp"
#include "core/error.hpp"
#include "core/ownership.hpp"

struct cudnnContext;
namespace cudnn_frontend::graph {
class Graph;
}

// All use of cuDNN. Its frontend is slow to compile, so only this header's source file includes it.
namespace megatrain {

/// cuDNN is missing, or has no kernel for this shape on this GPU.
class CudnnDeclines : public Failure {
 public:
  using Failure::Failure;
};

/// Device addresses. `ragged_kernels.hpp` describes the tables.
struct RaggedOperands {
  void *query{}, *key{}, *value{}, *output{}, *log_sums{};
  void *query_lengths{}, *key_lengths{};
  void *query_offsets{}, *key_offsets{}, *output_offsets{}, *log_sum_offsets{};
  void *seed{}, *seed_offset{};
  void *d_output{}, *d_query{}, *d_key{}, *d_value{};  ///< for the backward pass
  void* workspace{};
};

/// cuDNN, loaded and bound to a stream.
class CudnnHandle {
 public:
  /// Throws CudnnDeclines.
  explicit CudnnHandle(cudaStream_t stream);

  cudnnContext* get() const { return handle_.get(); }

 private:
  static void destroy(cudnnContext* handle);

  Owned<cudnnContext*, destroy> handle_;
};

enum class Direction : uint8_t { forward, backward };

/// One pass of the attention, compiled for one shape.
class AttentionGraph {
 public:
  /// Throws CudnnDeclines.
  AttentionGraph(const CudnnHandle& handle, const RaggedShape& shape, Direction direction);

  /// The checks that need no GPU, for the architecture that `shape` names. Throws CudnnDeclines.
  static void validate(const RaggedShape& shape, Direction direction);

  int64_t workspace_bytes() const { return workspace_bytes_; }
  void run(const CudnnHandle& handle, const RaggedOperands& operands) const;

 private:
  std::shared_ptr<cudnn_frontend::graph::Graph> graph_;
  int64_t workspace_bytes_ = 0;
};

}  // namespace megatrain
