#pragma once

#include <limits>
#include <memory>

#include "core/backend/backend.hpp"

namespace megatrain {

/// The back end on this process's `Threads`. `capacity` is this rank's share of the node's memory, in bytes.
std::unique_ptr<Backend> make_cpu_backend(int64_t capacity = std::numeric_limits<int64_t>::max());

}  // namespace megatrain
