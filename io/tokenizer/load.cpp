#include "io/tokenizer/alphabet.hpp"
#include "io/tokenizer/bytes.hpp"
#include "io/tokenizer/dictionary.hpp"
#include "io/tokenizer/subwords.hpp"
#include "io/tokenizer/unicode.hpp"
#include "io/tokenizer/vocabulary_files.hpp"
#include "parallel/mpi/group.hpp"

namespace megatrain {
namespace {

using nlohmann::json;

constexpr int64_t most_file_bytes = 64 << 20;
/// In order of preference. The last three are SentencePiece's, and are known so that they can be refused by name.
constexpr std::array<std::string_view, 7> main_files{
    "tokenizer.json",         "vocab.json", "vocab.txt", "dict.txt", "tokenizer.model", "spiece.model",
    "sentencepiece.bpe.model"};

fs::path main_file_in(const fs::path& folder) {
  std::error_code ignored;
  for (const std::string_view name : main_files) {
    if (fs::exists(fs::symlink_status(folder / name, ignored))) return folder / name;
  }
  return {};
}

std::string read_utf8(const fs::path& path) {
  std::string text = read_text_file(path, most_file_bytes);
  if (text.starts_with("\xef\xbb\xbf")) text.erase(0, 3);
  const size_t valid = std::min(valid_utf8_bytes(text), text.find('\0'));
  if (valid < text.size()) {
    throw InputError("{}:{}: is not UTF-8 text, as a tokenizer's files are.", path.string(),
                     1 + std::ranges::count(std::string_view(text).substr(0, valid), '\n'));
  }
  if (text.starts_with("version https://git-lfs")) {
    throw InputError("{}: is only a Git LFS pointer. Run git lfs pull.", path.string());
  }
  return text;
}

/// A file with its usual name is part of a Hugging Face folder, whose settings apply.
HubSettings settings_beside(const fs::path& path) {
  HubSettings settings;
  if (std::ranges::count(main_files, path.filename().string()) == 0) return settings;
  const auto take = [&](const char* name, void (HubSettings::*keys)(const json&)) {
    const fs::path file = path.parent_path() / name;
    if (!fs::exists(file)) return;
    const json contents = parse_json_object(read_utf8(file), file.string());
    naming_file(file.string(), [&] { (settings.*keys)(contents); });
  };
  take("tokenizer_config.json", &HubSettings::take);
  if (settings.added.empty()) {  // Transformers takes these two for leftovers otherwise
    take("special_tokens_map.json", &HubSettings::take);
    if (path.filename() != "tokenizer.json") take("added_tokens.json", &HubSettings::take_added);
  }
  return settings;
}

/// A model's own class in Transformers puts these settings over those of tokenizer.json.
void apply_settings(json& file, const HubSettings& settings) {
  const std::string& name = settings.tokenizer_class;
  if (name == "PreTrainedTokenizerFast" || name == "TokenizersBackend") return;
  const auto set = [&](const char* step, const char* type, const char* key, std::optional<bool> value) {
    if (value && type_of(field_of(file, step)) == type) file[step][key] = *value;
  };
  set("normalizer", "BertNormalizer", "lowercase", settings.lower_case);
  set("normalizer", "BertNormalizer", "strip_accents", settings.strip_accents);
  set("normalizer", "BertNormalizer", "handle_chinese_chars", settings.space_cjk);
  set("pre_tokenizer", "ByteLevel", "add_prefix_space", settings.add_prefix_space);
}

bool has_tokens_of(const json& vocabulary, const Tokenizer& tokenizer) {
  if (std::ssize(vocabulary) != tokenizer.size()) return false;
  for (int32_t id = 0; id < tokenizer.size(); ++id) {
    if (field_of(vocabulary, tokenizer.token(id).c_str()) != id) return false;
  }
  return true;
}

/// From the contents of a tokenizer.json.
SharedTokenizer from_hub_file(json file, const HubSettings& settings, bool append_mask) {
  apply_settings(file, settings);
  json& model = file.at("model");
  const json& vocabulary = field_of(model, "vocab");
  if (!model.contains("type")) {  // as in the oldest files
    model["type"] = model.contains("merges")                     ? "BPE"
                    : vocabulary.is_array()                      ? "Unigram"
                    : model.contains("max_input_chars_per_word") ? "WordPiece"
                                                                 : "WordLevel";
  }
  const std::string type = type_of(model);
  if (type == "BPE") {
    auto bytes = std::make_shared<Bytes>();
    if (settings.split_special && model.at("merges").empty() && has_tokens_of(vocabulary, *bytes)) return bytes;
    return make_bpe(file, settings);
  }
  if (type == "WordPiece") {
    for (const std::string_view name : Alphabet::names()) {
      auto alphabet = std::make_shared<Alphabet>(name);
      if (!has_tokens_of(vocabulary, *alphabet)) continue;
      const auto is_more = [&](const json& token) { return token.at("id") >= alphabet->size(); };
      if (std::ranges::any_of(field_of(file, "added_tokens"), is_more) ||
          settings.added.lower_bound(alphabet->size()) != settings.added.end()) {
        refuse_feature(fmt::format("{} with added tokens", alphabet->title()));
      }
      return alphabet;
    }
    return make_wordpiece(file, settings);
  }
  if (type == "WordLevel" && field_of(vocabulary, "<unk>") == 3 && field_of(file, "normalizer").is_null()) {
    auto exported = std::make_shared<Dictionary>(tokens_of(vocabulary), append_mask);
    const auto is_more = [&](const json& token) {
      return !vocabulary.contains(token.at("content").get<std::string>());
    };
    if (field_of(file, "pre_tokenizer") == exported->pre_tokenizer() &&
        std::ranges::none_of(field_of(file, "added_tokens"), is_more)) {
      return exported;
    }
  }
  refuse_feature(type == "Unigram" ? "SentencePiece's Unigram model" : fmt::format("the model {}", excerpt_of(type)));
}

SharedTokenizer from_files(const fs::path& path, fs::path merges_path, bool append_mask) {
  if (path.extension() == ".model") naming_file(path.string(), [] { refuse_feature("a SentencePiece model"); });
  const std::string text = read_utf8(path);
  const size_t first = text.find_first_not_of(" \t\r\n");
  const bool is_json = path.extension() == ".json" || !merges_path.empty() ||
                       (path.extension() != ".txt" && first != std::string::npos && text[first] == '{');
  if (!is_json) {
    if (naming_file(path.string(), [&] { return is_dictionary(text); })) {
      return naming_file(path.string(),
                         [&] { return std::make_shared<Dictionary>(dictionary_tokens(text), append_mask); });
    }
    const HubSettings settings = settings_beside(path);
    return naming_file(path.string(), [&] { return from_hub_file(wordpiece_file(text, settings), settings, false); });
  }

  const HubSettings settings = settings_beside(path);
  json file = parse_json_object(text, path.string());
  if (field_of(file, "model").is_object()) {
    if (!merges_path.empty()) throw InputError("{}: is a whole tokenizer, so give it without merges.", path.string());
    return naming_file(path.string(), [&] { return from_hub_file(std::move(file), settings, append_mask); });
  }
  if (merges_path.empty()) {
    merges_path = path.parent_path() / "merges.txt";
    if (!fs::exists(merges_path)) {
      throw InputError(R"({}: is not a tokenizer.json. If it is a vocabulary, put merges.txt beside it, or name both )"
                       R"(files: {{vocab = "...", merges = "..."}}.)",
                       path.string());
    }
  }
  const std::string merges = read_utf8(merges_path);
  return naming_file(fmt::format("{} with {}", path.string(), merges_path.string()),
                     [&] { return make_bpe(bpe_file(std::move(file), merge_list(merges), settings), settings); });
}

SharedTokenizer from_parsed(json description) {
  const auto kind = description.at("kind").get<std::string>();
  if (kind == "bytes") return std::make_shared<Bytes>();
  if (kind == "dictionary") {
    return std::make_shared<Dictionary>(description.at("tokens").get<std::vector<std::string>>(), false);
  }
  if (kind == "alphabet") {
    auto alphabet = std::make_shared<Alphabet>(description.at("name").get<std::string>());
    if (json::parse(alphabet->description()) != description) throw InputError("its alphabet is damaged.");
    return alphabet;
  }
  if (kind == "pair") throw InputError("has a source and a target tokenizer, where one is needed.");
  if (kind != "bpe" && kind != "wordpiece") {
    throw InputError("its tokenizer is of the unknown kind \"{}\". Use a newer megatrain.", excerpt_of(kind));
  }
  HubSettings settings;
  settings.take(description.at("config"));
  return (kind == "bpe" ? make_bpe : make_wordpiece)(description.at("tokenizer"), settings);
}

}  // namespace

SharedTokenizer read_tokenizer(const TokenizerSource& source) {
  if (source.is_built_in()) {
    if (source.name == "bytes") return std::make_shared<Bytes>();
    return std::make_shared<Alphabet>(source.name);
  }
  std::error_code error;
  fs::path path = source.name;
  if (source.merges.empty() && fs::status(path, error).type() == fs::file_type::not_found) {
    throw InputError("{}: there is no such tokenizer. Give esm, protbert, bytes, or a file or folder on this machine.",
                     source.name);
  }
  if (source.merges.empty() && fs::is_directory(path, error)) path = main_file_in(path);
  if (path.empty()) {
    throw InputError("{}: holds no tokenizer.json, vocab.json, vocab.txt or dict.txt.", source.name);
  }
  return from_files(path, source.merges, source.append_mask);
}

SharedTokenizer load_tokenizer(const Group& group, const TokenizerSource& source) {
  SharedTokenizer tokenizer;
  std::string description;
  group.on_root([&] {
    tokenizer = read_tokenizer(source);
    if (group.size() > 1) description = tokenizer->description();
  });
  group.broadcast(description);
  return group.is_root() ? tokenizer : tokenizer_from_description(description, source.name);
}

bool has_tokenizer(const fs::path& folder) { return !main_file_in(folder).empty(); }

SharedTokenizer tokenizer_from_description(std::string_view description, std::string_view origin) {
  json whole = parse_json_object(description, origin);
  return naming_file(origin, [&] { return from_parsed(std::move(whole)); });
}

std::string TokenizerPair::description() const {
  if (!source) return target ? target->description() : "";
  return fmt::format(R"({{"kind": "pair", "source": {}, "target": {}}})", source->description(),
                     target ? target->description() : "null");
}

TokenizerPair TokenizerPair::from_description(std::string_view description, std::string_view origin) {
  if (description.empty()) return {};
  json whole = parse_json_object(description, origin);
  return naming_file(origin, [&]() -> TokenizerPair {
    if (whole.at("kind") != "pair") return {from_parsed(std::move(whole))};
    const auto side = [&](const char* key) {
      return whole.at(key).is_null() ? nullptr : from_parsed(std::move(whole[key]));
    };
    return {side("target"), side("source")};
  });
}

}  // namespace megatrain
