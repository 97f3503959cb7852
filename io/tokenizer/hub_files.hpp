#pragma once

#include "io/tokenizer/tokenizer.hpp"

namespace megatrain {

/// A token that is found in the text before it is split into words.
struct AddedToken {
  int32_t id = 0;
  bool special = true;
  bool single_word = false;  ///< only where no letter, digit or '_' touches it
  bool lstrip = false;       ///< it takes the white space before it
  bool rstrip = false;
  bool normalized = false;  ///< it is looked for after the normalizer, not before
};

/// What differs between kinds in a Hugging Face folder.
struct HubFiles {
  std::string steps;              ///< JSON: tokenizer.json's normalizer, pre_tokenizer, decoder, and model less vocab
  int32_t model_tokens = 0;       ///< the ids below this are the model's vocabulary
  std::vector<AddedToken> added;  ///< besides those with a role
  std::string config = "{}";      ///< JSON: more keys for tokenizer_config.json
};

void write_hub_files(const fs::path& folder, const Tokenizer& tokenizer, const Frame& frame, const HubFiles& files);

}  // namespace megatrain
