#include "io/tokenizer/vocabulary_files.hpp"

#include "io/tokenizer/dictionary.hpp"
#include "io/tokenizer/hub_files.hpp"

namespace megatrain {
namespace {

using nlohmann::json;

constexpr std::string_view blanks = " \t\r\x1a";  // with the end-of-file mark of DOS

std::string_view without_trailing_blanks(std::string_view text) {
  return text.substr(0, text.find_last_not_of(blanks) + 1);
}

/// Calls `each(line, number)` on the lines that are not blank, until it gives false.
template <class Each>
void for_each_line(std::string_view text, const Each& each) {
  for (int32_t number = 1; !text.empty(); ++number) {
    if (number > most_token_ids)
      throw InputError("has more than the limit of {} lines.", fmt::group_digits(most_token_ids));
    const size_t end = std::min(text.find_first_of("\r\n"), text.size());
    const std::string_view line = without_trailing_blanks(text.substr(0, end));
    if (!line.empty() && !each(line, number)) return;
    text.remove_prefix(std::min(end + (text.substr(end).starts_with("\r\n") ? 2 : 1), text.size()));
  }
}

/// The symbol of "symbol count", or nothing.
std::string_view counted_symbol(std::string_view line) {
  if (line.ends_with("#fairseq:overwrite")) refuse_feature("#fairseq:overwrite");
  const size_t gap = line.find_last_of(blanks);
  if (gap == std::string_view::npos || line.find_first_not_of("0123456789", gap + 1) != std::string_view::npos)
    return {};
  const std::string_view symbol = without_trailing_blanks(line.substr(0, gap));
  return symbol.substr(std::min(symbol.find_first_not_of(blanks), symbol.size()));
}

/// The text of a role's token if the vocabulary has it: the one that the settings name, or else `usual`.
std::string role_text(const json& vocabulary, const HubSettings& settings, const char* key, const char* usual) {
  const auto named = settings.roles.find(key);
  const std::string text = named == settings.roles.end() ? usual : named->second.text;
  return vocabulary.contains(text) ? text : "";
}

/// Those of `usual` that the vocabulary has, as added tokens.
json special_tokens(const json& vocabulary, std::initializer_list<std::string_view> usual) {
  json list = json::array();
  for (const std::string_view text : usual) {
    const auto found = vocabulary.find(text);
    if (found != vocabulary.end()) list.push_back({{"id", *found}, {"content", text}, {"lstrip", text == "<mask>"}});
  }
  return list;
}

}  // namespace

bool is_dictionary(std::string_view text) {
  bool counted = false;
  for_each_line(text, [&](std::string_view line, int32_t) {
    counted = !counted_symbol(line).empty();
    return false;
  });
  return counted;
}

std::vector<std::string> dictionary_tokens(std::string_view text) {
  std::vector<std::string> tokens(Dictionary::reserved.begin(), Dictionary::reserved.end());
  for_each_line(text, [&](std::string_view line, int32_t number) {
    if (tokens.emplace_back(counted_symbol(line)).empty()) {
      throw InputError("line {}, \"{}\", is not a symbol, a space and a count.", number, excerpt_of(line));
    }
    return true;
  });
  return tokens;
}

json merge_list(std::string_view text) {
  json list = json::array();
  for_each_line(text, [&](std::string_view line, int32_t) {
    if (!line.starts_with("#version")) list.emplace_back(line);
    return true;
  });
  return list;
}

json bpe_file(json vocabulary, json merges, const HubSettings& settings) {
  const json step = {
      {"type", "ByteLevel"}, {"add_prefix_space", settings.add_prefix_space.value_or(false)}, {"trim_offsets", true}};
  json file = {{"pre_tokenizer", step}, {"decoder", step}};
  const bool gpt =
      settings.tokenizer_class.starts_with("GPT") || role_text(vocabulary, settings, "cls_token", "<s>").empty();
  file["added_tokens"] = gpt ? special_tokens(vocabulary, {"<|endoftext|>"})
                             : special_tokens(vocabulary, {"<s>", "</s>", "<pad>", "<unk>", "<mask>"});
  const std::string begin =
      role_text(vocabulary, settings, gpt ? "bos_token" : "cls_token", gpt ? "<|endoftext|>" : "<s>");
  const std::string end =
      role_text(vocabulary, settings, gpt ? "eos_token" : "sep_token", gpt ? "<|endoftext|>" : "</s>");
  const auto side = [&](const std::string& token, std::optional<bool> wanted) {
    const bool added = !token.empty() && wanted.value_or(!gpt);
    return added ? std::vector{token_id_from(vocabulary.at(token))} : std::vector<int32_t>();
  };
  const Frame frame{side(begin, settings.add_begin), side(end, settings.add_end)};
  if (frame != Frame{}) file["post_processor"] = template_of(frame, tokens_of(vocabulary));
  file["model"]["type"] = "BPE";
  file["model"]["vocab"] = std::move(vocabulary);
  file["model"]["merges"] = std::move(merges);
  return file;
}

json wordpiece_file(std::string_view text, const HubSettings& settings) {
  json vocabulary = json::object();
  int32_t id = 0;
  for_each_line(text, [&](std::string_view line, int32_t number) {
    if (number != id + 1) throw InputError("line {} is blank. A token's id is its line, so fill or remove it.", id + 1);
    vocabulary[line] = id++;
    return true;
  });
  const bool has_capitals = vocabulary.contains("A") || vocabulary.contains("T");
  json file = {{"pre_tokenizer", {{"type", "BertPreTokenizer"}}},
               {"decoder", {{"type", "WordPiece"}, {"prefix", "##"}, {"cleanup", true}}}};
  file["normalizer"] = {{"type", "BertNormalizer"},
                        {"clean_text", true},
                        {"handle_chinese_chars", true},
                        {"strip_accents", nullptr},
                        {"lowercase", !has_capitals}};
  file["added_tokens"] = special_tokens(vocabulary, {"[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"});
  const std::string begin = role_text(vocabulary, settings, "cls_token", "[CLS]");
  const std::string end = role_text(vocabulary, settings, "sep_token", "[SEP]");
  if (!begin.empty() && !end.empty()) {
    file["post_processor"] = {{"type", "BertProcessing"},
                              {"cls", json::array({begin, vocabulary[begin]})},
                              {"sep", json::array({end, vocabulary[end]})}};
  }
  const std::string unknown = role_text(vocabulary, settings, "unk_token", "[UNK]");
  file["model"] = {{"type", "WordPiece"},
                   {"unk_token", unknown.empty() ? "[UNK]" : unknown},
                   {"continuing_subword_prefix", "##"},
                   {"max_input_chars_per_word", 100}};
  file["model"]["vocab"] = std::move(vocabulary);
  return file;
}

}  // namespace megatrain
