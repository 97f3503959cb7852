#pragma once

#include "app/config/config.hpp"
#include "io/checkpoint/run_state.hpp"

// model.from, and the model that a checkpoint's resolved config describes.
namespace megatrain {

/// Sets `start`, and from it the preset and the model.
void open_starting_model(const Group& world, Config& config);

/// Throws an InputError if the checkpoint's run started from other weights. They may have moved or gone.
void require_same_start(const Group& world, const Config& config, const RunState& saved, const fs::path& checkpoint);

/// run.dir, data.seq_len and [model] of a checkpoint, whichever version wrote it.
Config read_saved_model_keys(const RunState& saved, const fs::path& checkpoint);

}  // namespace megatrain
