#pragma once

#include "app/config/field.hpp"

namespace megatrain {

/// What happens when a run is continued with another value.
enum class OnChange : uint8_t {
  refuse,   ///< it would be a different run
  data,     ///< refused, unless data.changed_ok
  results,  ///< reported; a finished run refuses it, as it would be ignored
  report,   ///< reported
  nothing   ///< a path, or a switch for this job alone
};

/// A default that is worked out later, or the absence of one, in words.
struct Derived {
  const char* text;
};

struct Default {
  Default(const char* toml) : text(toml) {}                   // NOLINT(google-explicit-constructor)
  Default(Derived how) : text(how.text), is_derived(true) {}  // NOLINT(google-explicit-constructor)

  std::string_view text;
  bool is_derived = false;
};

struct Key {
  std::string name;
  Field field;
  Default fallback;
  OnChange on_change;
  std::string_view help;

  std::string_view table() const { return std::string_view(name).substr(0, name.find('.')); }
  std::string_view name_in_table() const { return std::string_view(name).substr(name.find('.') + 1); }
  /// Gives the member its default. If that is derived, it does nothing and gives false.
  bool reset() const;
};

/// Every key, tied to the members of `config`, in the order that they are read and shown.
std::vector<Key> declare_keys(Config& config);

}  // namespace megatrain
