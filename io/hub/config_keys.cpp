#include "io/hub/config_keys.hpp"

#include <fmt/format.h>

#include <array>

namespace megatrain {
namespace {

struct NamedActivation {
  std::string_view name;
  Activation activation;
};

/// The first name of each is the one that is written.
constexpr std::array<NamedActivation, 8> activations{{{"gelu", Activation::gelu},
                                                      {"gelu_python", Activation::gelu},
                                                      {"gelu_new", Activation::gelu_tanh},
                                                      {"gelu_fast", Activation::gelu_tanh},
                                                      {"gelu_accurate", Activation::gelu_tanh},
                                                      {"gelu_pytorch_tanh", Activation::gelu_tanh},
                                                      {"gelu_python_tanh", Activation::gelu_tanh},
                                                      {"relu", Activation::relu}}};

}  // namespace

template <class T, class Test>
void ConfigKeys::bind(const char* key, T& value, const T& usual, const Test& accepts, std::string_view needed) {
  if (writing_) return set(key, value);
  const Json given = get(key);
  // Null asks for a derived size. Elsewhere Python takes it as false, which need not be the default.
  const bool is_left_out = given.is_null() && (!object_.contains(key) || std::is_same_v<T, int64_t> || usual == T{});
  value = !is_left_out && require(accepts(given), key, needed) ? given.get<T>() : usual;
}

bool ConfigKeys::require(bool holds, const char* key, std::string_view needed) {
  if (holds || writing_) return holds;
  const std::string stated = object_.contains(key) ? "= " + brief(get(key)) : "is left out, and its default";
  errors_.push_back(fmt::format("{}{} {} is not supported. It must be {}.", prefix_, key, stated, needed));
  return false;
}

ConfigKeys ConfigKeys::within(const char* key) {
  if (get(key).is_null() || !require(get(key).is_object(), key, "an object")) set(key, Json::object());
  return {object_[key], writing_, errors_, fmt::format("{}{}.", prefix_, key)};
}

void ConfigKeys::count(const char* key, int64_t& value, int64_t usual, int64_t most, int64_t offset) {
  const auto accepts = [&](const Json& x) { return x.is_number_integer() && x > offset && x <= most + offset; };
  value += offset;
  bind(key, value, usual, accepts, fmt::format("a whole number from {} to {}", 1 + offset, most + offset));
  value -= offset;
}

void ConfigKeys::number(const char* key, double& value, double usual, double low, double high) {
  const auto accepts = [&](const Json& x) { return x.is_number() && x >= low && x <= high; };
  bind(key, value, usual, accepts, fmt::format("a number from {} to {}", low, high));
}

void ConfigKeys::chance(const char* key, double& value, double usual) {
  const auto accepts = [](const Json& x) { return x.is_number() && x >= 0 && x < 1; };
  bind(key, value, usual, accepts, "a number from 0 to below 1");
}

void ConfigKeys::flag(const char* key, bool& value, bool usual) {
  bind(key, value, usual, std::mem_fn(&Json::is_boolean), "true or false");
}

void ConfigKeys::token(const char* key, int64_t& value, int64_t usual, int64_t vocab) {
  if (writing_) return set(key, value < 0 ? Json() : Json(value));
  const Json given = object_.value(key, Json(usual));
  const Json id = given.is_array() && !given.empty() ? given[0] : given;
  const bool is_id = !id.is_null() && require(id.is_number_integer(), key, "a token id or null");
  value = is_id && id.get<int64_t>() >= 0 && id.get<int64_t>() < vocab ? id.get<int64_t>() : -1;
}

void ConfigKeys::activation(const char* key, Activation& value, const char* usual) {
  const auto named = [](const std::string& name) {
    return std::ranges::find(activations, name, &NamedActivation::name);
  };
  const auto accepts = [&](const Json& x) { return x.is_string() && named(x.get<std::string>()) != activations.end(); };
  const auto* const present = std::ranges::find(activations, value, &NamedActivation::activation);
  std::string name(present == activations.end() ? usual : present->name);
  bind(key, name, std::string(usual), accepts, R"("gelu", "gelu_new" or "relu")");
  if (!writing_) value = named(name)->activation;
}

void ConfigKeys::only(const char* key, const Json& supported, const Json& usual) {
  const Json given = get(key);
  require((given.is_null() ? usual : given) == supported, key, supported.is_null() ? "absent" : brief(supported));
}

void ConfigKeys::alias(const char* other, const char* key) {
  if (get(other).is_null()) return;
  if (get(key).is_null()) set(key, get(other));
  require(get(other) == get(key), other, fmt::format("the same as {}, which is {}", key, brief(get(key))));
}

}  // namespace megatrain
