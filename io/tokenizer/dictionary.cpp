#include "io/tokenizer/dictionary.hpp"

#include <fmt/ranges.h>
#include <xxhash.h>

#include "io/tokenizer/alphabet.hpp"
#include "io/tokenizer/hub_files.hpp"
#include "io/tokenizer/unicode.hpp"

namespace megatrain {
namespace {

using nlohmann::json;

class WordEncoder final : public TextEncoder {
 public:
  WordEncoder(const TokenTable& words, int32_t unknown) : words_(words), unknown_(unknown) {}

  void encode(std::string_view text, std::vector<int32_t>& ids) override {
    require_utf8(text);
    for_each_word(text, [&](std::string_view word) {
      const int32_t id = words_.find(word);
      ids.push_back(id < 0 ? unknown_ : id);
    });
  }

 private:
  const TokenTable& words_;
  int32_t unknown_;
};

bool is_residue(std::string_view token) {
  return token.size() == 1 && token.find_first_of("ABCDEFGHIJKLMNOPQRSTUVWXYZ-.*") == 0;
}

}  // namespace

Dictionary::Dictionary(std::vector<std::string> tokens, bool append_mask)
    : Tokenizer(TokenizerKind::dictionary, "dictionary") {
  if (tokens.size() <= reserved.size() || !std::equal(reserved.begin(), reserved.end(), tokens.begin())) {
    throw InputError("a fairseq dictionary has {}, and then its symbols.", fmt::join(reserved, ", "));
  }
  if (append_mask && std::ranges::count(tokens, "<mask>") == 0) tokens.emplace_back("<mask>");
  protein_ = true;
  for (std::string& token : tokens) {
    const bool special = size() < std::ssize(reserved) || token == "<mask>" || token.starts_with("madeupword");
    protein_ = protein_ && (special || is_residue(token));
    add(std::move(token), special);
  }
  words_ = TokenTable(tokens_);
  for (int32_t id = 0; id < size(); ++id) {
    if (words_.find(tokens_[id]) != id) throw InputError("the symbol \"{}\" is there twice.", excerpt_of(tokens_[id]));
  }
  special_ = {.begin = 0, .end = 2, .pad = 1, .mask = words_.find("<mask>")};
  unknown_ = 3;
  frame_.after = {2};
  if (special_.mask >= 0) frame_.before = {0};
  if (protein_) residues_ = residue_ids(tokens_, unknown_);
}

std::unique_ptr<TextEncoder> Dictionary::encoder() const {
  return protein_ ? residue_encoder(residues_) : std::make_unique<WordEncoder>(words_, unknown_);
}

std::string Dictionary::join(std::span<const int32_t> ids) const {
  std::string text;
  for (const int32_t id : ids) text.append(text.empty() ? "" : " ").append(tokens_[id]);
  return text;
}

std::string Dictionary::description() const {
  return fmt::format(R"({{"kind": "dictionary", "tokens": {}}})", json(tokens_).dump());
}

uint64_t Dictionary::fingerprint() const {
  const auto listed = std::span(tokens_).first(special_.mask == size() - 1 ? size() - 1 : size());
  const std::string text = fmt::to_string(fmt::join(listed, "\n"));
  return XXH3_64bits(text.data(), text.size());
}

json Dictionary::pre_tokenizer() const {
  if (!protein_) return {{"type", "WhitespaceSplit"}};
  return {{"type", "Split"}, {"pattern", {{"Regex", R"(\S)"}}}, {"behavior", "Removed"}, {"invert", true}};
}

void Dictionary::save(const fs::path& folder, const Frame& frame) const {
  const json model = {{"type", "WordLevel"}, {"unk_token", tokens_[unknown_]}};
  HubFiles files(*this, size(), {{"pre_tokenizer", pre_tokenizer()}, {"model", model}});
  files.file["post_processor"] = template_of(frame, tokens_);
  files.config["split_special_tokens"] = !protein_;  // only a whole word is a token
  files.write(folder);
}

}  // namespace megatrain
