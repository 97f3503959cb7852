#pragma once

#include "core/kernels/parameter_kernels.hpp"
#include "core/model/model_config.hpp"

namespace megatrain {

/// What a matrix is for. A gate counts as `up`.
enum class Role : uint8_t { tokens, positions, query, key_or_value, attention_output, up, down, head };

/// How a matrix of [outputs, inputs] starts in the model's family.
Distribution initial_weights(const ModelConfig& model, Role role, int64_t outputs, int64_t inputs);

}  // namespace megatrain
