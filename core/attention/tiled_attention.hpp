#pragma once

#include "core/backend/backend.hpp"

// Attention from batched GEMMs and ordinary kernels, one tile of scores at a time, so that memory is linear in the
// length. It runs on any back end, in any precision.
namespace megatrain {

void tiled_attention(Backend& backend, const Attention& attention);
void tiled_attention_backward(Backend& backend, const Attention& attention, const AttentionGradients& gradients);

}  // namespace megatrain
