#pragma once

#include "io/tokenizer/hub_settings.hpp"

namespace megatrain {

// The older, plainer files. Their texts are valid UTF-8 without a byte-order mark, and errors have no file in them.

/// Whether its first line is a symbol and a count.
bool is_dictionary(std::string_view text);
/// All tokens of a fairseq dict.txt, by id.
std::vector<std::string> dictionary_tokens(std::string_view text);
/// The lines of a merges.txt, as tokenizer.json lists them.
nlohmann::json merge_list(std::string_view text);

/// Each gives the tokenizer.json that means the same.
nlohmann::json bpe_file(nlohmann::json vocabulary, nlohmann::json merges, const HubSettings& settings);
nlohmann::json wordpiece_file(std::string_view text, const HubSettings& settings);

}  // namespace megatrain
