#pragma once

#include <nlohmann/json.hpp>

namespace megatrain {

/// Throws an InputError that names `file` unless the text is one JSON object, nested at most 64 deep.
nlohmann::json parse_json_object(std::string_view text, std::string_view file);

/// A value for a message, cut if it is long.
std::string brief(const nlohmann::json& value);

}  // namespace megatrain
