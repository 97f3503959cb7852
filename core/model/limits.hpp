#pragma once

#include "core/range.hpp"

// The largest model that a config may describe, whether it is ours or a config.json.
namespace megatrain {

constexpr int64_t most_layers = 4096;
constexpr int64_t most_heads = 4096;
constexpr int64_t most_head_size = 4096;
constexpr int64_t most_width = 1 << 20;
constexpr int64_t most_ffn = 8 * most_width;
constexpr int64_t most_vocab = 1 << 24;
constexpr int64_t most_token_types = 4096;
constexpr int64_t most_tokens = 1 << 20;  ///< in one sequence

}  // namespace megatrain
