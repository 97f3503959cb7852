#pragma once

#include "core/model/model_config.hpp"
#include "io/json.hpp"

namespace megatrain {

/// Ties the keys of a config.json to values, so that one list of calls both reads and writes it. In reading, `usual` is
/// Transformers' value for a key that is absent, and also stands in for a wrong one.
class ConfigKeys {
 public:
  using Json = nlohmann::json;

  /// `prefix` leads the keys' names in errors.
  ConfigKeys(Json& object, bool writing, std::vector<std::string>& errors, std::string prefix = "")
      : object_(object), writing_(writing), errors_(errors), prefix_(std::move(prefix)) {}

  bool writing() const { return writing_; }
  /// Null if it is absent.
  Json get(const char* key) const { return object_.value(key, Json()); }
  void set(const char* key, Json value) { object_[key] = std::move(value); }
  /// The keys of an object within this one.
  ConfigKeys within(const char* key);

  /// From 1 to `most`. The file holds it plus `offset`.
  void count(const char* key, int64_t& value, int64_t usual, int64_t most, int64_t offset = 0);
  void number(const char* key, double& value, double usual, double low, double high = 1e30);
  void epsilon(const char* key, double& value, double usual) { number(key, value, usual, 1e-30, 1); }
  void chance(const char* key, double& value, double usual);
  void flag(const char* key, bool& value, bool usual);
  /// Null and ids outside the vocabulary are -1. Of a list, the first counts.
  void token(const char* key, int64_t& value, int64_t usual, int64_t vocab);
  void activation(const char* key, Activation& value, const char* usual);

  /// A setting of which one value is supported. It is not written.
  void only(const char* key, const Json& supported, const Json& usual);
  void only(const char* key, const Json& supported) { only(key, supported, supported); }
  /// Another name that Transformers takes for `key`.
  void alias(const char* other, const char* key);
  /// Unless `holds`, an error that quotes the key's value and ends in "it must be `needed`".
  bool require(bool holds, const char* key, std::string_view needed);

 private:
  template <class T, class Test>
  void bind(const char* key, T& value, const T& usual, const Test& accepts, std::string_view needed);

  Json& object_;
  bool writing_;
  std::vector<std::string>& errors_;
  std::string prefix_;
};

}  // namespace megatrain
