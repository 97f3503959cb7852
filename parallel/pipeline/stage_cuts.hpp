#pragma once

#include <span>

#include "core/model/cost.hpp"
#include "parallel/pipeline/schedule.hpp"

namespace megatrain {

/// Each stage's range of parts, such that the costliest stage is as cheap as can be, and within that the ranks are
/// level. The last stage has the last part. Only if there are fewer parts than stages are some before it empty.
std::vector<Range> cut_stages(std::span<const double> costs, const PipelineShape& shape);
/// The same for a model's layers and head, on sources and inputs of `longest` tokens.
std::vector<Range> cut_stages(const ModelConfig& model, int64_t longest, const PipelineShape& shape);

}  // namespace megatrain
