#include "io/tokenizer/byte_symbols.hpp"
#include "io/tokenizer/merges.hpp"
#include "io/tokenizer/subwords.hpp"
#include "io/tokenizer/unicode.hpp"
#include "io/tokenizer/word_cache.hpp"
#include "io/tokenizer/word_pattern.hpp"

namespace megatrain {
namespace {

using nlohmann::json;

constexpr size_t most_word_bytes = 64 << 20;  // merging needs about 40 bytes for each

/// Byte-level BPE. Text is cut by each of `splits_` in turn and then by GPT-2's pattern, and each word is merged.
class Bpe final : public Subwords {
 public:
  Bpe(const json& file, const HubSettings& settings) : Subwords(TokenizerKind::bpe, "bpe", file, settings) {
    read_pre_tokenizer(field_of(file, "pre_tokenizer"));
    for (const json& step : steps_of(field_of(file, "decoder"), "decoders")) {
      if (type_of(step) != "ByteLevel")
        refuse_feature(fmt::format("BPE with the decoder {}", excerpt_of(type_of(step))));
    }
    const json& model = file.at("model");
    ignore_merges_ = field_or(model, "ignore_merges", false);
    fuse_unknown_ = field_or(model, "fuse_unk", false);
    missing_byte_ = vocabulary_.find(field_or<std::string>(model, "unk_token", ""));
    byte_of_.fill(-1);
    for (int byte = 0; byte < 256; ++byte) {
      byte_ids_[byte] = vocabulary_.find(byte_symbol(byte));
      byte_of_[character_at(byte_symbol(byte), 0)] = byte;
    }
    read_merges(model.at("merges"));
  }

  std::unique_ptr<TextEncoder> encoder() const override { return std::make_unique<WordEncoder>(*this); }

 private:
  struct Split {
    std::string pattern;
    bool keep_gaps;
  };

  class WordEncoder final : public Encoder {
   public:
    explicit WordEncoder(const Bpe& bpe) : Encoder(bpe), bpe_(bpe), merger_(bpe.merges_) {
      for (const Split& split : bpe.splits_) patterns_.emplace_back(split.pattern);
    }

   private:
    void encode_plain(std::string_view text, std::vector<int32_t>& ids) override { cut(0, text, ids); }

    void cut(size_t split, std::string_view text, std::vector<int32_t>& ids) {
      if (split < patterns_.size()) {
        patterns_[split].split(text, bpe_.splits_[split].keep_gaps,
                               [&](std::string_view piece) { cut(split + 1, piece, ids); });
        return;
      }
      if (bpe_.prefix_space_ && text[0] != ' ') text = prefixed_.assign(" ").append(text);
      while (!text.empty()) {
        const size_t length = bpe_.gpt2_words_ ? gpt2_word_length(text) : text.size();
        cache_.append(text.substr(0, length), ids, [this](std::string_view word) { return merged(word); });
        text.remove_prefix(length);
      }
    }

    std::span<const int32_t> merged(std::string_view word) {
      if (word.size() > most_word_bytes) {
        throw InvalidText("the text has a word of more than {} MiB.", most_word_bytes >> 20);
      }
      symbols_.clear();
      if (bpe_.ignore_merges_) {
        spelling_.clear();
        for (const uint8_t byte : word) spelling_ += byte_symbol(byte);
        if (const int32_t id = bpe_.vocabulary_.find(spelling_); id >= 0) return symbols_ = {id};
      }
      bool in_gap = false;
      for (const uint8_t byte : word) {
        const int32_t id = bpe_.byte_ids_[byte];
        if (id >= 0) symbols_.push_back(id);
        if (id < 0 && bpe_.missing_byte_ >= 0 && !(in_gap && bpe_.fuse_unknown_))
          symbols_.push_back(bpe_.missing_byte_);
        in_gap = id < 0;
      }
      merger_.merge(symbols_);
      return symbols_;
    }

    const Bpe& bpe_;
    std::vector<WordPattern> patterns_;
    WordCache cache_;
    Merger merger_;
    std::vector<int32_t> symbols_;
    std::string prefixed_, spelling_;
  };

  void read_pre_tokenizer(const json& pre_tokenizer) {
    bool byte_level = false;
    for (const json& step : steps_of(pre_tokenizer, "pretokenizers")) {
      const std::string type = type_of(step);
      if (byte_level) refuse_feature(fmt::format("the pre-tokenizer {} after ByteLevel", excerpt_of(type)));
      if (type == "ByteLevel") {
        require_known_options(step, {"add_prefix_space", "trim_offsets", "use_regex"});
        byte_level = true;
        prefix_space_ = step.at("add_prefix_space").get<bool>();
        gpt2_words_ = field_or(step, "use_regex", true);
      } else if (type == "Digits") {
        require_known_options(step, {"individual_digits"});
        splits_.push_back({step.at("individual_digits").get<bool>() ? R"(\p{N})" : R"(\p{N}+)", true});
      } else if (type == "Split") {
        require_known_options(step, {"pattern", "behavior", "invert"});
        const auto behavior = step.at("behavior").get<std::string>();
        if (behavior != "Isolated" && !(behavior == "Removed" && field_or(step, "invert", false))) {
          refuse_feature(fmt::format("a Split with the behavior {}", excerpt_of(behavior)));
        }
        if (!step.at("pattern").contains("Regex")) refuse_feature("a Split at a String");
        splits_.push_back({step.at("pattern").at("Regex").get<std::string>(), behavior == "Isolated"});
        const WordPattern checked(splits_.back().pattern);
      } else {
        refuse_feature(fmt::format("BPE with the pre-tokenizer {}", excerpt_of(type)));
      }
    }
    if (!byte_level) refuse_feature("BPE without the ByteLevel pre-tokenizer");
  }

  void read_merges(const json& list) {
    std::vector<Merge> merges;
    std::string text;
    for (const json& merge : list.get_ref<const json::array_t&>()) {
      text.clear();
      for (const json& part : merge) text.append(text.empty() ? "" : " ").append(part.get_ref<const std::string&>());
      const auto id_of = [&](std::string_view token) {
        const int32_t id = vocabulary_.find(token);
        if (id >= 0) return id;
        throw InputError("merge {} needs the token \"{}\", which the vocabulary lacks. They are not of one tokenizer.",
                         merges.size() + 1, excerpt_of(token));
      };
      if (std::ranges::count(text, ' ') != 1) {
        throw InputError("merge {}, \"{}\", is not two tokens and a space.", merges.size() + 1, excerpt_of(text));
      }
      const size_t space = text.find(' ');
      const std::string_view both = text.erase(space, 1);
      merges.push_back({id_of(both.substr(0, space)), id_of(both.substr(space)), id_of(both)});
    }
    merges_ = MergeTable(std::move(merges));
  }

  std::string join(std::span<const int32_t> ids) const override {
    std::string text;
    for (const int32_t id : ids) {
      const std::string& token = tokens_[id];
      const size_t start = text.size();
      for (size_t at = 0; at < token.size();) {
        const int32_t code = next_character(token, at);
        if (code >= std::ssize(byte_of_) || byte_of_[code] < 0) {  // an added token, which is plain text
          text.replace(start, std::string::npos, token);
          break;
        }
        text += static_cast<char>(byte_of_[code]);
      }
    }
    return text;
  }

  std::string rules() const override {
    const bool all_bytes = std::ranges::count(byte_ids_, -1) == 0;
    std::string text = fmt::format(" {} {} {} {} {}", prefix_space_, gpt2_words_, ignore_merges_,
                                   all_bytes ? -1 : missing_byte_, !all_bytes && fuse_unknown_);
    const auto out = std::back_inserter(text);
    for (const Split& split : splits_) fmt::format_to(out, " {} {}", split.keep_gaps, split.pattern);
    for (const Merge& merge : merges_.merges()) fmt::format_to(out, " {}+{}", merge.left, merge.right);
    return text;
  }

  void complete(json& model) const override {
    json& list = model["merges"] = json::array();
    for (const Merge& merge : merges_.merges()) list.push_back(tokens_[merge.left] + " " + tokens_[merge.right]);
  }

  std::vector<Split> splits_;
  bool prefix_space_ = false, gpt2_words_ = true;
  bool ignore_merges_ = false;  ///< for a word that is a token
  int32_t missing_byte_ = -1;   ///< stands for a byte that has no token. With -1 that is dropped.
  bool fuse_unknown_ = false;
  std::array<int32_t, 256> byte_ids_{};
  std::array<int32_t, 324> byte_of_{};  ///< by the character of its symbol, or -1
  MergeTable merges_;
};

}  // namespace

SharedTokenizer make_bpe(const json& file, const HubSettings& settings) {
  const json& model = file.at("model");
  if (field_or(model, "byte_fallback", false)) refuse_feature("SentencePiece BPE, with byte_fallback,");
  if (field_or(model, "dropout", 0.0) != 0) refuse_feature("BPE dropout");
  for (const char* key : {"continuing_subword_prefix", "end_of_word_suffix"}) {
    if (!field_or<std::string>(model, key, "").empty()) refuse_feature(fmt::format("BPE with {}", key));
  }
  require_known_options(model, {"vocab", "merges", "dropout", "unk_token", "fuse_unk", "byte_fallback", "ignore_merges",
                                "continuing_subword_prefix", "end_of_word_suffix"});
  return std::make_shared<Bpe>(file, settings);
}

}  // namespace megatrain
