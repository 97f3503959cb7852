#pragma once

#include <span>

#include "core/model/parameters.hpp"
#include "io/checkpoint/run_state.hpp"
#include "io/files.hpp"
#include "parallel/mpi/group.hpp"

// Reading one HDF5 file of whole logical tensors; docs/checkpoints.md has its layout. All ranks of `group` call each
// function, with tensors of the same names in the same order, and all throw the same errors.
namespace megatrain {

constexpr int64_t checkpoint_version = 1;

/// The file is cut short, or is not what was written.
class DamagedCheckpoint : public InputError {
 public:
  using InputError::InputError;
};

RunState read_run_state(const Group& group, const fs::path& path);

/// Each rank reads its own parts, on whatever layout. If it throws, they hold rubbish.
void load_tensors(const Group& group, const fs::path& path, Stream& stream, std::span<const StateTensor> tensors);

/// Checks every tensor in the file whose name starts with `under`.
void verify_checkpoint(const Group& group, const fs::path& path, std::string_view under = "");

}  // namespace megatrain
