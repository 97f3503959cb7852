#pragma once

#include "core/communicator.hpp"

namespace megatrain {

/// The communicators that a rank uses while it runs the model. A Place tells what each group is.
///
/// A rank starts its calls on all of them in an order that would finish even if every call blocked. NCCL needs that, as
/// a GPU may run two communicators' kernels one after the other.
struct Links {
  Communicator& tensor;
  Communicator& pipeline;
  Communicator& shards;
  Communicator& replicas;
  Communicator& tied;  ///< the pipeline ranks that have the tied token table, if this is one

  /// MPI moves data only while a rank is inside it.
  void poll() const {
    for (Communicator* group : {&pipeline, &shards, &replicas}) group->poll();
  }
};

}  // namespace megatrain
