#pragma once

#include "io/files.hpp"

namespace megatrain {

struct DiskSpeed {
  double write = 0, read = 0;  ///< bytes a second, past this node's cache
};

/// Writes for half a second, or up to `most_bytes`, to a file in `folder` that has no name, and reads it back.
/// Throws a Failure if it cannot, or if other bytes come back.
DiskSpeed measure_disk(const fs::path& folder, int64_t most_bytes);

}  // namespace megatrain
