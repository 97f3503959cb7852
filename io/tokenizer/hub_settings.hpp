#pragma once

#include <map>
#include <optional>

#include "io/tokenizer/added_tokens.hpp"
#include "io/tokenizer/json_fields.hpp"

namespace megatrain {

/// A token's text alone, or an object with "content" and flags.
AddedToken added_token_from(const nlohmann::json& token, bool special_by_default = true);

/// What the small files beside a Hugging Face vocabulary say.
struct HubSettings {
  /// Takes the keys of tokenizer_config.json or special_tokens_map.json, over any from before.
  void take(const nlohmann::json& file);
  /// Takes added_tokens.json.
  void take_added(const nlohmann::json& file);

  std::string tokenizer_class;
  std::map<std::string, AddedToken> roles;  ///< by key, such as "eos_token". An empty text says that there is none.
  std::map<int32_t, AddedToken> added;
  std::vector<AddedToken> more_special;
  std::optional<bool> lower_case, strip_accents, space_cjk, add_prefix_space, add_begin, add_end;
  bool split_special = false;  ///< special tokens in a text are plain text
  std::string chat_template;   ///< only passed on
};

}  // namespace megatrain
