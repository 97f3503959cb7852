#include "io/json.hpp"

#include "core/error.hpp"

namespace megatrain {
namespace {

constexpr int most_depth = 64;  // copying, comparing and printing a value all recurse

bool is_too_deep(std::string_view text) {
  int depth = 0;
  bool quoted = false;
  for (size_t i = 0; i < text.size() && depth <= most_depth; ++i) {
    const char c = text[i];
    if (c == '\\') ++i;
    if (c == '"') quoted = !quoted;
    if (!quoted && (c == '[' || c == '{')) ++depth;
    if (!quoted && (c == ']' || c == '}')) --depth;
  }
  return depth > most_depth;
}

}  // namespace

nlohmann::json parse_json_object(std::string_view text, std::string_view file) {
  if (is_too_deep(text)) throw InputError("{}: its JSON is nested more than {} deep.", file, most_depth);
  nlohmann::json value;
  try {
    value = nlohmann::json::parse(text);
  } catch (const nlohmann::json::exception& error) {
    const std::string_view reason = error.what();
    throw InputError("{}: its JSON is not valid: {}.", file, reason.substr(reason.find("] ") + 2, 200));
  }
  if (!value.is_object()) throw InputError("{}: its JSON is {}, and must be an object.", file, brief(value));
  return value;
}

std::string brief(const nlohmann::json& value) {
  constexpr size_t most = 100;
  const std::string text = value.dump(-1, ' ', true);
  return text.size() > most ? text.substr(0, most) + "..." : text;
}

}  // namespace megatrain
