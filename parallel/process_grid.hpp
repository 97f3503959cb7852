#pragma once

#include "parallel/layout.hpp"
#include "parallel/mpi/group.hpp"

namespace megatrain {

/// The groups of a rank's Place. The default layout has only data ranks.
struct ProcessGrid {
  explicit ProcessGrid(const Group& ranks, const Layout& layout = {})
      : place(layout, ranks.rank(), ranks.size()),
        world(ranks.split(0)),
        tensor(ranks.split(ranks.rank() / place.tensor.size)),
        pipeline(ranks.split(place.data.rank * place.tensor.size + place.tensor.rank)),
        data(ranks.split(place.pipeline.rank * place.tensor.size + place.tensor.rank)),
        shards(data.split(place.replica.rank)),
        replicas(data.split(place.shard.rank)),
        node(ranks.node()),
        tensor_spans_nodes(world.all_reduce(tensor.node().size(), Reduce::min) < tensor.size()) {}

  Place place;
  Group world, tensor, pipeline, data, shards, replicas, node;
  bool tensor_spans_nodes;  ///< any tensor group does
};

}  // namespace megatrain
