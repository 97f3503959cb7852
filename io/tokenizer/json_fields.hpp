#pragma once

#include "core/error.hpp"
#include "io/json.hpp"

namespace megatrain {

// Errors from here have no place in them. `naming_file` adds it.

/// Null if it is missing.
const nlohmann::json& field_of(const nlohmann::json& object, const char* key);

/// `fallback` if it is missing or null.
template <class T>
T field_or(const nlohmann::json& object, const char* key, T fallback) {
  const nlohmann::json& value = field_of(object, key);
  return value.is_null() ? fallback : value.get<T>();
}

/// The same for a whole number that is not negative. The library would cast any other number.
int64_t count_or(const nlohmann::json& object, const char* key, int64_t fallback);

inline std::string type_of(const nlohmann::json& step) { return field_or<std::string>(step, "type", ""); }
/// The steps of a Sequence, whose list is under `key`; or this one; or none for null.
std::vector<nlohmann::json> steps_of(const nlohmann::json& step, const char* key);
int32_t token_id_from(const nlohmann::json& value);

/// The start of a text from a file, fit for a message.
std::string excerpt_of(std::string_view text, size_t most_bytes = 60);
[[noreturn]] void refuse_feature(std::string_view feature);
/// Refuses any key of `step` but these and "type".
void require_known_options(const nlohmann::json& step, std::initializer_list<std::string_view> known);

template <class Work>
auto naming_file(std::string_view file, const Work& work) {
  try {
    return work();
  } catch (const InputError& error) {
    throw InputError("{}: {}", file, error.what());
  } catch (const nlohmann::json::exception& error) {
    const std::string_view what = error.what();  // "[code] reason"
    throw InputError("{}: is damaged, or is not a tokenizer's file: {}.", file,
                     excerpt_of(what.substr(what.find(' ') + 1), 200));
  }
}

}  // namespace megatrain
