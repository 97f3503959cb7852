#include "io/tokenizer/subwords.hpp"

#include <xxhash.h>

#include "io/tokenizer/unicode.hpp"

namespace megatrain {

using nlohmann::json;

Subwords::Subwords(TokenizerKind kind, std::string_view name, const json& file, const HubSettings& settings)
    : Tokenizer(kind, name), split_special_(settings.split_special) {
  for (const char* key : {"normalizer", "pre_tokenizer", "post_processor", "decoder"})
    steps_[key] = field_of(file, key);
  for (const auto& item : file.at("model").items()) {
    if (item.key() != "vocab" && item.key() != "merges") steps_["model"][item.key()] = item.value();
  }
  config_["split_special_tokens"] = split_special_;
  if (!settings.chat_template.empty()) config_["chat_template"] = settings.chat_template;
  read_normalizer(steps_["normalizer"]);

  tokens_ = tokens_of(file.at("model").at("vocab"));
  model_tokens_ = size();
  for (const std::string& token : tokens_) is_special_.push_back(token.empty() ? 1 : 0);
  vocabulary_ = TokenTable(tokens_);
  frame_ = frame_of(steps_["post_processor"]);
  read_added_tokens(field_of(file, "added_tokens"), settings);
  for (const std::vector<int32_t>* side : {&frame_.before, &frame_.after}) {
    for (const int32_t id : *side) {
      if (id >= size()) throw InputError("the post-processor adds id {}, and there are {} tokens.", id, size());
      is_special_[id] = 1;
    }
  }
}

void Subwords::read_normalizer(const json& step) {
  const std::vector<json> steps = steps_of(step, "normalizers");
  for (const json& part : steps) {
    if (type_of(part) == "NFC") {
      require_known_options(part, {});
      normalizer_.compose = true;
    } else if (type_of(part) == "BertNormalizer") {
      require_known_options(part, {"clean_text", "handle_chinese_chars", "strip_accents", "lowercase"});
      normalizer_.clean = field_or(part, "clean_text", true);
      normalizer_.space_cjk = field_or(part, "handle_chinese_chars", true);
      normalizer_.lower_case = field_or(part, "lowercase", true);
      normalizer_.strip_accents = field_or(part, "strip_accents", normalizer_.lower_case);
    } else {
      refuse_feature(fmt::format("the normalizer {}", excerpt_of(type_of(part))));
    }
  }
  if (steps.size() > 1) refuse_feature("a Sequence of several normalizers");
}

int32_t Subwords::add_token(AddedToken token) {
  if (token.text.empty()) return -1;
  const auto known = added_.find(token.text);
  if (known != added_.end()) return known->second.id;
  int32_t id = vocabulary_.find(token.text);
  if (id < 0) id = add(token.text, false);
  if (token.id >= 0 && token.id != id) {
    throw InputError("the added token \"{}\" claims id {}, and its place in the vocabulary is {}.",
                     excerpt_of(token.text), token.id, id);
  }
  token.id = id;
  added_[tokens_[id]] = std::move(token);
  return id;
}

void Subwords::read_added_tokens(const json& list, const HubSettings& settings) {
  std::map<int32_t, AddedToken> listed = settings.added;
  for (const json& token : list) listed.emplace(token_id_from(token.at("id")), added_token_from(token));
  for (auto& [id, token] : listed) {
    token.id = id;
    add_token(token);
  }

  // A role that the settings leave open goes to the special token with its usual name.
  const auto role = [&](const char* key, std::initializer_list<const char*> usual) {
    int32_t id = -1;
    if (const auto named = settings.roles.find(key); named != settings.roles.end()) {
      id = add_token(named->second);
    } else {
      for (const char* text : usual) {
        if (id < 0 && added_.contains(text) && added_[text].special) id = added_[text].id;
      }
    }
    config_[key] = id < 0 ? json() : json(tokens_[id]);
    if (id >= 0) added_[tokens_[id]].special = true;
    return id;
  };
  const int32_t begin = role("bos_token", {"<s>", "<|begin_of_text|>", "<|endoftext|>"});
  const int32_t end = role("eos_token", {"</s>", "<|end_of_text|>", "<|endoftext|>"});
  unknown_ = role("unk_token", {"<unk>", "[UNK]"});
  const int32_t separator = role("sep_token", {"[SEP]"});
  special_.pad = role("pad_token", {"<pad>", "[PAD]", "<|padding|>"});
  const int32_t classifier = role("cls_token", {"[CLS]"});
  special_.mask = role("mask_token", {"<mask>", "[MASK]"});
  special_.begin = !frame_.before.empty() ? frame_.before.front() : begin >= 0 ? begin : classifier;
  special_.end = !frame_.after.empty() ? frame_.after.back() : end >= 0 ? end : separator;
  if (unknown_ == special_.end) unknown_ = -1;  // GPT-2 gives its one special token every role
  for (const AddedToken& token : settings.more_special) add_token(token);

  std::vector<AddedToken> before, after;
  std::string buffer;
  for (const auto& [text, token] : added_) {
    is_special_[token.id] = token.special ? 1 : 0;
    (token.normalized ? after : before).push_back(token);
    if (token.normalized) after.back().text = normalizer_.apply(text, buffer);
  }
  before_normalizer_ = AddedTokenFinder(std::move(before), split_special_);
  after_normalizer_ = AddedTokenFinder(std::move(after), split_special_);
}

void Subwords::Encoder::encode(std::string_view text, std::vector<int32_t>& ids) {
  require_utf8(text);
  subwords_.before_normalizer_.split(text, ids, [&](std::string_view raw) {
    subwords_.after_normalizer_.split(subwords_.normalizer_.apply(raw, normalized_), ids,
                                      [&](std::string_view plain) { encode_plain(plain, ids); });
  });
}

HubFiles Subwords::files() const {
  HubFiles files(*this, model_tokens_, steps_);
  complete(files.file["model"]);
  files.config.update(config_);
  std::map<int32_t, const AddedToken*> by_id;
  for (const auto& [text, token] : added_) by_id[token.id] = &token;
  for (const auto& [id, token] : by_id) {
    files.file["added_tokens"].push_back({{"id", id},
                                          {"content", token->text},
                                          {"special", token->special},
                                          {"single_word", token->single_word},
                                          {"lstrip", token->lstrip},
                                          {"rstrip", token->rstrip},
                                          {"normalized", token->normalized}});
  }
  return files;
}

std::string Subwords::description() const {
  const HubFiles own = files();
  return fmt::format(R"({{"kind": "{}", "config": {}, "tokenizer": {}}})", name(), own.config.dump(), own.file.dump());
}

uint64_t Subwords::fingerprint() const {
  const Normalizer& n = normalizer_;
  std::string text =
      fmt::format("{} {} {} {} {} {} ", name(), n.compose, n.clean, n.space_cjk, n.strip_accents, n.lower_case);
  const auto out = std::back_inserter(text);
  for (const std::string& token : tokens_) fmt::format_to(out, "{}:{}", token.size(), token);
  for (const auto& [content, token] : added_) {
    fmt::format_to(out, " {} {} {} {} {} {}", token.id, token.single_word, token.lstrip, token.rstrip,
                   token.normalized && n != Normalizer{}, token.special && split_special_);
  }
  text += rules();
  return XXH3_64bits(text.data(), text.size());
}

void Subwords::save(const fs::path& folder, const Frame& frame) const {
  HubFiles own = files();
  if (frame != frame_) own.file["post_processor"] = template_of(frame, tokens_);
  own.write(folder);
}

}  // namespace megatrain
