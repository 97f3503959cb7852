#pragma once

#include "parallel/mpi/group.hpp"

namespace megatrain {

/// The ranks as a grid of data x tensor. Tensor ranks are neighbours, as they talk the most.
struct ProcessGrid {
  /// `tensor_size` divides the ranks.
  ProcessGrid(const Group& ranks, int tensor_size)
      : world(ranks.split(0)),
        tensor(ranks.split(ranks.rank() / tensor_size)),
        data(ranks.split(ranks.rank() % tensor_size)),
        node(ranks.node()) {}

  Group world;
  Group tensor;  ///< they share samples, and each holds a slice of the layers
  Group data;    ///< they hold the same slice, and each takes different samples
  Group node;
};

}  // namespace megatrain
