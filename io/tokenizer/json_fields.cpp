#include "io/tokenizer/json_fields.hpp"

#include "io/tokenizer/token_table.hpp"
#include "io/tokenizer/unicode.hpp"

namespace megatrain {

using nlohmann::json;

json parse_tokenizer_json(std::string_view text) {
  constexpr int most_depth = 64;
  int64_t depth = 0;
  bool in_string = false;
  for (size_t at = 0; at < text.size(); ++at) {
    const char byte = text[at];
    if (byte == '"') in_string = !in_string;
    if (byte == '\\') ++at;
    if (in_string) continue;
    if (byte == ']' || byte == '}') --depth;
    if ((byte == '[' || byte == '{') && ++depth > most_depth) {
      throw InputError("its JSON is nested more than {} deep, which no tokenizer needs.", most_depth);
    }
  }
  json value = json::parse(text);
  if (!value.is_object()) throw InputError("is not a JSON object, as a tokenizer's files are.");
  return value;
}

const json& field_of(const json& object, const char* key) {
  static const json null;
  return object.contains(key) ? object.at(key) : null;
}

std::vector<json> steps_of(const json& step, const char* key) {
  if (step.is_null()) return {};
  if (type_of(step) != "Sequence") return std::vector<json>(1, step);
  std::vector<json> steps;
  for (const json& part : step.at(key)) std::ranges::move(steps_of(part, key), std::back_inserter(steps));
  if (steps.size() > 64) refuse_feature("a Sequence of more than 64 steps");
  return steps;
}

int32_t token_id_from(const json& value) {
  if (!value.is_number_integer() || value.get<uint64_t>() >= most_tokens) {
    throw InputError("{} is not a token id. Ids are whole numbers below {}.", excerpt_of(value.dump()),
                     fmt::group_digits(most_tokens));
  }
  return value.get<int32_t>();
}

std::string excerpt_of(std::string_view text, size_t most_bytes) {
  std::string start = with_replacement_characters(text.substr(0, most_bytes));
  std::ranges::replace_if(
      start, [](uint8_t byte) { return byte < ' '; }, '?');
  return text.size() > most_bytes ? start + "..." : start;
}

void refuse_feature(std::string_view feature) {
  throw InputError(
      "{} is not supported. These tokenizers are: byte-level BPE, WordPiece, fairseq dictionaries, esm, "
      "protbert and bytes.",
      feature);
}

void require_known_options(const json& step, std::initializer_list<std::string_view> known) {
  for (const auto& [key, value] : step.get_ref<const json::object_t&>()) {
    if (key != "type" && std::ranges::find(known, key) == known.end()) {
      refuse_feature(fmt::format("the option {} of {}", excerpt_of(key), type_of(step)));
    }
  }
}

}  // namespace megatrain
