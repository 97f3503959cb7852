#pragma once

#include "app/run/run_folder.hpp"

// run.rewind_to and run.skip_steps. Each checkpoint and config.toml carry the two keys, which is how a later job knows
// that the rewind is done.
namespace megatrain {

/// Whether `config` asks for a rewind that the job with this resolved config had not made.
bool asks_for_rewind(const Config& config, const std::string& resolved_config);

/// Like `use_newest_checkpoint`, unless a rewind is asked for. Then `use` gets that step's checkpoint, with the data
/// skipped, and it is an InputError if there is no sound one.
bool use_checkpoint_to_resume(const Group& world, const Config& config, OnDamage on_damage, Log& log,
                              FunctionRef<void(const fs::path&, const RunState&)> use);

/// On one rank. Moves the checkpoints after run.rewind_to to a new folder, with copies of the metrics and config,
/// unless an earlier job did.
void set_later_files_aside(const Config& config, Log& log);

}  // namespace megatrain
