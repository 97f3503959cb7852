#include "io/tokenizer/hub_settings.hpp"

#include <set>

namespace megatrain {

using nlohmann::json;

AddedToken added_token_from(const json& token, bool special_by_default) {
  constexpr size_t most_bytes = 1024;
  const json& id = field_of(token, "id");
  const bool special = field_or(token, "special", special_by_default);
  AddedToken added{.text = (token.is_object() ? token.at("content") : token).get<std::string>(),
                   .id = id.is_null() ? -1 : token_id_from(id),
                   .special = special,
                   .single_word = field_or(token, "single_word", false),
                   .lstrip = field_or(token, "lstrip", false),
                   .rstrip = field_or(token, "rstrip", false),
                   .normalized = field_or(token, "normalized", !special)};
  if (added.text.size() > most_bytes) {
    throw InputError("the added token \"{}\" is longer than {} bytes.", excerpt_of(added.text), most_bytes);
  }
  return added;
}

void HubSettings::take(const json& file) {
  if (!field_or(file, "do_basic_tokenize", true)) refuse_feature("do_basic_tokenize = false");
  for (const char* key : {"never_split", "auto_map"}) {
    if (!field_of(file, key).empty()) refuse_feature(key);
  }
  tokenizer_class = field_or(file, "tokenizer_class", tokenizer_class);
  for (const char* key : {"bos_token", "eos_token", "cls_token", "sep_token", "pad_token", "mask_token", "unk_token"}) {
    if (file.contains(key)) roles[key] = file.at(key).is_null() ? AddedToken{} : added_token_from(file.at(key));
  }
  for (const auto& item : field_of(file, "added_tokens_decoder").items()) {
    added[token_id_from(json::parse(item.key().substr(0, 20)))] = added_token_from(item.value(), false);
  }
  for (const char* key : {"additional_special_tokens", "extra_special_tokens"}) {
    for (const json& token : field_of(file, key)) more_special.push_back(added_token_from(token));
  }
  for (const auto& [key, flag] : {std::pair{"do_lower_case", &lower_case},
                                  {"strip_accents", &strip_accents},
                                  {"tokenize_chinese_chars", &space_cjk},
                                  {"add_prefix_space", &add_prefix_space},
                                  {"add_bos_token", &add_begin},
                                  {"add_eos_token", &add_end}}) {
    if (!field_of(file, key).is_null()) *flag = file.at(key).get<bool>();
  }
  split_special = field_or(file, "split_special_tokens", split_special);
  if (field_of(file, "chat_template").is_string()) chat_template = file.at("chat_template").get<std::string>();
}

void HubSettings::take_added(const json& file) {
  std::set<std::string> special;
  for (const AddedToken& token : more_special) special.insert(token.text);
  for (const auto& [key, token] : roles) special.insert(token.text);
  for (const auto& item : file.items()) {
    added[token_id_from(item.value())] = added_token_from(item.key(), special.contains(item.key()));
  }
}

}  // namespace megatrain
