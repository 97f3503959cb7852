#pragma once

#include "io/files.hpp"
#include "parallel/mpi/group.hpp"

namespace megatrain {

/// Replaces the `count` hashes at byte `at` of a file with their numbers, ordered by hash and then by number. The ranks
/// share the work, and a thread holds about 32 * `batch` bytes. For a while the file is longer by 16 bytes a hash.
void replace_hashes_with_order(const Group& group, const fs::path& path, int64_t at, int64_t count,
                               int64_t batch = 1 << 20);

}  // namespace megatrain
