#pragma once

#include "app/commands/commands.hpp"
#include "parallel/mpi/session.hpp"

namespace megatrain {

/// Describes the launch, sound or not, and the disk that `folder` is on. A problem gives `wrong_input`.
ExitStatus doctor(const Session& session, const fs::path& folder, const fs::path& machine_file);

}  // namespace megatrain
