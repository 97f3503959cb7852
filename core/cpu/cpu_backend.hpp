#pragma once

#include <memory>

#include "core/backend/backend.hpp"

namespace megatrain {

/// The back end on this process's `Threads`. `ranks_on_node` share the node's memory.
std::unique_ptr<Backend> make_cpu_backend(int ranks_on_node = 1);

}  // namespace megatrain
