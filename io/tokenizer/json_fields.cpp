#include "io/tokenizer/json_fields.hpp"

#include "io/tokenizer/token_table.hpp"
#include "io/tokenizer/unicode.hpp"

namespace megatrain {

using nlohmann::json;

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

int64_t count_or(const json& object, const char* key, int64_t fallback) {
  const json& value = field_of(object, key);
  if (value.is_null()) return fallback;
  if (!value.is_number_integer() || value.get<int64_t>() < 0)
    throw InputError("{} is {}, and must be a whole number from 0 to 2^63 - 1.", key, brief(value));
  return value.get<int64_t>();
}

int32_t token_id_from(const json& value) {
  if (!value.is_number_integer() || value.get<uint64_t>() >= most_token_ids) {
    throw InputError("{} is not a token id. Ids are whole numbers below {}.", brief(value),
                     fmt::group_digits(most_token_ids));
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
