#pragma once

#include "core/model/model_config.hpp"
#include "core/model/sample.hpp"

// The arithmetic of one sample's forward pass, in FLOPs. The backward pass has twice as much.
namespace megatrain {

/// Of one of the model's parts: the encoder's layers, then the other layers, then the head.
double forward_flops(const ModelConfig& model, int64_t part, SampleLengths lengths);
/// Of the whole model.
double forward_flops(const ModelConfig& model, SampleLengths lengths);

}  // namespace megatrain
