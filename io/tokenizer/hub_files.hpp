#pragma once

#include "io/tokenizer/json_fields.hpp"
#include "io/tokenizer/tokenizer.hpp"

namespace megatrain {

/// A tokenizer as Transformers keeps it.
struct HubFiles {
  /// `steps` is tokenizer.json less its vocabulary, which becomes the ids below `model_tokens`.
  HubFiles(const Tokenizer& tokenizer, int32_t model_tokens, nlohmann::json steps);

  void write(const fs::path& folder) const;

  nlohmann::json file;    ///< tokenizer.json
  nlohmann::json config;  ///< tokenizer_config.json
};

/// The ids that a post-processor of tokenizer.json puts around one sequence.
Frame frame_of(const nlohmann::json& post_processor);
/// The reverse.
nlohmann::json template_of(const Frame& frame, std::span<const std::string> tokens);
/// The tokens of a JSON vocabulary, by id. A gap is an empty token.
std::vector<std::string> tokens_of(const nlohmann::json& vocabulary);

}  // namespace megatrain
