#pragma once

#include "parallel/layout.hpp"
#include "parallel/mpi/group.hpp"

namespace megatrain {

/// Ranks that have the same color form a group, in their order. `shards` and `replicas` divide a data group.
struct GridColors {
  explicit GridColors(const Place& place)
      : tensor(place.pipeline.rank * place.data.size + place.data.rank),
        pipeline(place.data.rank * place.tensor.size + place.tensor.rank),
        data(place.pipeline.rank * place.tensor.size + place.tensor.rank),
        shards(place.replica.rank),
        replicas(place.shard.rank) {}

  int tensor, pipeline, data, shards, replicas;
};

/// The groups of a rank's Place. The default layout has only data ranks.
struct ProcessGrid {
  explicit ProcessGrid(const Group& ranks, const Layout& layout = {})
      : place(layout, ranks.rank(), ranks.size()),
        world(ranks.copy()),
        tensor(ranks.split(GridColors(place).tensor)),
        pipeline(ranks.split(GridColors(place).pipeline)),
        data(ranks.split(GridColors(place).data)),
        shards(data.split(GridColors(place).shards)),
        replicas(data.split(GridColors(place).replicas)),
        node(ranks.node()),
        tensor_spans_nodes(world.all_reduce(tensor.node().size(), Reduce::min) < tensor.size()) {}

  Place place;
  Group world, tensor, pipeline, data, shards, replicas, node;
  bool tensor_spans_nodes;  ///< any tensor group does
};

}  // namespace megatrain
