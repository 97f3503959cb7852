#include "io/tokenizer/subwords.hpp"
#include "io/tokenizer/unicode.hpp"
#include "io/tokenizer/word_cache.hpp"

namespace megatrain {
namespace {

using nlohmann::json;

bool is_punctuation(int32_t code) {
  if (code < 0x80)
    return code > ' ' && code <= '~' && (code < '0' || code > '9') && ((code | 32) < 'a' || (code | 32) > 'z');
  const Category category = category_of(code);
  return category == Category::punctuation || category == Category::connector;
}

/// BERT's. Words end at white space and punctuation, and each is spelled with the longest pieces that fit.
class WordPiece final : public Subwords {
 public:
  WordPiece(const json& file, const HubSettings& settings)
      : Subwords(TokenizerKind::wordpiece, "wordpiece", file, settings) {
    const std::vector<json> steps = steps_of(field_of(file, "pre_tokenizer"), "pretokenizers");
    if (steps.empty()) refuse_feature("WordPiece without BertPreTokenizer");
    for (const json& step : steps) {
      if (type_of(step) != "BertPreTokenizer") {
        refuse_feature(fmt::format("WordPiece with the pre-tokenizer {}", excerpt_of(type_of(step))));
      }
      require_known_options(step, {});
    }
    const json& model = file.at("model");
    require_known_options(model, {"vocab", "unk_token", "continuing_subword_prefix", "max_input_chars_per_word"});
    prefix_ = field_or<std::string>(model, "continuing_subword_prefix", "##");
    most_characters_ = count_or(model, "max_input_chars_per_word", 100);
    for (const json& step : steps_of(field_of(file, "decoder"), "decoders")) {
      if (type_of(step) != "WordPiece") {
        refuse_feature(fmt::format("WordPiece with the decoder {}", excerpt_of(type_of(step))));
      }
      tidy_ = field_or(step, "cleanup", true);
    }
    const auto unknown = field_or<std::string>(model, "unk_token", "[UNK]");
    unknown_ = vocabulary_.find(unknown);
    if (unknown_ < 0) {
      throw InputError(
          "has no token \"{}\", so it is no WordPiece vocabulary. Nor is it a fairseq dictionary, whose "
          "lines are a symbol and its count.",
          excerpt_of(unknown));
    }
    is_special_[unknown_] = 1;
    for (const std::string& token : tokens_) longest_ = std::max(longest_, token.size());
  }

  std::unique_ptr<TextEncoder> encoder() const override { return std::make_unique<PieceEncoder>(*this); }

 private:
  class PieceEncoder final : public Encoder {
   public:
    explicit PieceEncoder(const WordPiece& model) : Encoder(model), model_(model) {}

   private:
    void encode_plain(std::string_view text, std::vector<int32_t>& ids) override {
      const auto add = [&](std::string_view word) {
        if (!word.empty()) cache_.append(word, ids, [this](std::string_view missed) { return pieces_of(missed); });
      };
      size_t start = 0;
      for (size_t at = 0; at < text.size();) {
        const size_t here = at;
        const int32_t code = next_character(text, at);
        if (!is_white_space(code) && !is_punctuation(code)) continue;
        add(text.substr(start, here - start));
        if (!is_white_space(code)) add(text.substr(here, at - here));
        start = at;
      }
      add(text.substr(start));
    }

    std::span<const int32_t> pieces_of(std::string_view word) {
      const std::span unknown(&model_.unknown_, 1);
      if (std::ssize(word) - std::ranges::count_if(word, continues_character) > model_.most_characters_) return unknown;
      pieces_.clear();
      while (!word.empty()) {
        const std::string_view prefix = pieces_.empty() ? std::string_view() : model_.prefix_;
        spelling_.assign(prefix).append(word.substr(0, model_.longest_));
        int32_t id = -1;
        while (spelling_.size() > prefix.size() && (id = model_.vocabulary_.find(spelling_)) < 0) spelling_.pop_back();
        if (id < 0) return unknown;
        pieces_.push_back(id);
        word.remove_prefix(spelling_.size() - prefix.size());
      }
      return pieces_;
    }

    const WordPiece& model_;
    WordCache cache_;
    std::vector<int32_t> pieces_;
    std::string spelling_;
  };

  std::string join(std::span<const int32_t> ids) const override {
    constexpr std::array<std::string_view, 9> attached{".", "?", "!", ",", "n't", "'m", "'s", "'ve", "'re"};
    std::string text;
    for (size_t i = 0; i < ids.size(); ++i) {
      std::string_view token = tokens_[ids[i]];
      if (i > 0 && token.starts_with(prefix_)) {
        token.remove_prefix(prefix_.size());
      } else if (i > 0 &&
                 !(tidy_ && std::ranges::any_of(attached, [&](auto start) { return token.starts_with(start); }))) {
        text += ' ';
      }
      text += token;
    }
    return text;
  }

  std::string rules() const override { return fmt::format(" {} {} {}", unknown_, most_characters_, prefix_); }

  std::string prefix_;           ///< of the pieces that continue a word
  int64_t most_characters_ = 0;  ///< a longer word is unknown
  size_t longest_ = 0;           ///< token, in bytes
  bool tidy_ = true;             ///< decoding puts no space before a full stop and the like
};

}  // namespace

SharedTokenizer make_wordpiece(const json& file, const HubSettings& settings) {
  return std::make_shared<WordPiece>(file, settings);
}

}  // namespace megatrain
