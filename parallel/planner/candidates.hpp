#pragma once

#include "core/function_ref.hpp"
#include "parallel/planner/machine.hpp"
#include "parallel/replica_config.hpp"

namespace megatrain {

/// Visits the layouts that are worth predicting, the simpler first. None has an empty stage, or offloads.
void for_each_candidate(const ReplicaConfig& config, const Allocation& allocation,
                        FunctionRef<void(const Layout&)> visit);

}  // namespace megatrain
