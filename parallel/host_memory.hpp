#pragma once

#include "core/range.hpp"

namespace megatrain {

/// The memory that this job may use on its node: the node's own, or less where a scheduler or container limits it.
int64_t host_memory_bytes();

}  // namespace megatrain
