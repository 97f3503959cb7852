#pragma once

#include "app/inference/inference_job.hpp"
#include "core/inference/search.hpp"

namespace megatrain {

/// The command line over the model's generation_config.json, of which all applies but the choice of a method.
struct GenerationSettings {
  Decoding decoding;
  int64_t most_tokens = 0, least_tokens = 0;  ///< new ones
  int64_t least_length = 0;                   ///< with the decoder's prompt
};

/// Throws an InputError for options that are out of range, or that do not go together.
void check_options(const GenerateOptions& options);

GenerationSettings generation_settings(const InferenceJob& job, const GenerateOptions& options);

}  // namespace megatrain
