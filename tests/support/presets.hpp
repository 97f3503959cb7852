#pragma once

#include <algorithm>

#include "core/model/model_config.hpp"

namespace megatrain::test {

/// Not yet derived.
inline ModelConfig preset(std::string_view name) { return std::ranges::find(presets(), name, &Preset::name)->model; }

}  // namespace megatrain::test
