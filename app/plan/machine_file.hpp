#pragma once

#include "app/config/config.hpp"
#include "parallel/planner/machine.hpp"

// Machines as TOML. Those in examples/machines are built in.
namespace megatrain {

bool is_built_in_machine(std::string_view name);
/// Such as "cpu, summit".
std::string built_in_machine_names();
Machine built_in_machine(std::string_view name);

/// A built-in one in any letter case, or else a file that rank 0 reads for all.
Machine load_machine(const Group& world, const std::string& name_or_file);
/// That of parallel.machine, which is set.
Machine load_machine(const Group& world, const Config& config);

/// Every key, which loads again as it is.
std::string render_machine(Machine machine);

}  // namespace megatrain
