#pragma once

#include <string>

#include "parallel/pipeline/schedule.hpp"

namespace megatrain {

struct ModelConfig;
enum class Recompute : uint8_t;  // core/model/pass.hpp
enum class PipelineSchedule : uint8_t { one_f_one_b, interleaved, zero_bubble };

/// How a run is spread over its ranks. It changes speed and memory, and never a result.
struct Layout {
  int64_t tensor = 1;
  int64_t pipeline = 1;
  PipelineSchedule schedule = PipelineSchedule::one_f_one_b;
  int64_t chunks = 1;
  int64_t zero = 1;
  int64_t zero_shards = 0;  ///< 0 is all the data ranks
  Recompute recompute{};
  bool offload = false;

  bool operator==(const Layout&) const = default;

  int64_t data_ranks(int64_t ranks) const { return ranks / (tensor * pipeline); }
  bool divides(int64_t ranks) const { return ranks % (tensor * pipeline) == 0; }
  bool shards_divide(int64_t ranks) const {
    return zero == 0 || zero_shards == 0 || data_ranks(ranks) % zero_shards == 0;
  }
  /// A lone stage has no idle time for chunks or a split backward pass to fill.
  PipelineShape pipeline_shape(bool training) const {
    const bool split = schedule == PipelineSchedule::zero_bubble && pipeline > 1;
    return {static_cast<int>(pipeline), pipeline > 1 ? static_cast<int>(chunks) : 1,
            !training ? Backward::none
            : split   ? Backward::split
                      : Backward::whole};
  }
};

/// Why `tensor` ranks cannot split the model's layers, or nothing.
std::string tensor_fault(const ModelConfig& model, int64_t tensor);

/// A rank's number within one of its groups.
struct Coordinate {
  int rank = 0;
  int size = 1;
};

/// Where a rank lies in the grid of pipeline x replica x shard x tensor. The later an axis, the more its ranks talk,
/// and the closer their numbers.
struct Place {
  Place() = default;
  /// `layout` divides the `ranks`.
  Place(const Layout& layout, int rank, int ranks) {
    const auto next_axis = [](Coordinate& rest, int64_t length) {
      const auto size = static_cast<int>(length);
      const Coordinate axis{rest.rank % size, size};
      rest = {rest.rank / size, rest.size / size};
      return axis;
    };
    pipeline = {rank, ranks};
    tensor = next_axis(pipeline, layout.tensor);
    replica = data = next_axis(pipeline, pipeline.size / layout.pipeline);
    shard = next_axis(replica, layout.zero == 0 ? 1 : layout.zero_shards == 0 ? data.size : layout.zero_shards);
  }

  Coordinate tensor;    ///< these share samples, and each holds a slice of the layers
  Coordinate pipeline;  ///< these share samples, and each holds some of the layers
  Coordinate data;      ///< these compute with the same slices, each on its own samples
  Coordinate shard;     ///< the data ranks that share one copy of ZeRO's state
  Coordinate replica;   ///< the data ranks that keep the same part of it
};

}  // namespace megatrain
