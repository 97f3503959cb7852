#include "app/config/changes.hpp"

#include "app/config/keys.hpp"

namespace megatrain {

Changes::Changes(const Config& config, const std::string& data_fingerprint, const RunState& saved) {
  const toml::table document = toml::parse(saved.config);
  Config present = config;
  Config past;
  const std::vector<Key> present_keys = declare_keys(present);
  const std::vector<Key> past_keys = declare_keys(past);
  for (size_t i = 0; i < present_keys.size(); ++i) {
    const Key& key = present_keys[i];
    const toml::node* value = document.at_path(key.name).node();
    if (value == nullptr || !past_keys[i].field.read(*value, {})) continue;  // it was not set, or is a newer key
    const std::string was = past_keys[i].field.write();
    const std::string is = key.field.write();
    if (was == is || key.on_change == OnChange::nothing) continue;
    auto& lines = key.on_change == OnChange::refuse    ? identity
                  : key.on_change == OnChange::data    ? data
                  : key.on_change == OnChange::results ? results
                                                       : rest;
    lines.push_back(fmt::format("{} was {} and is now {}", key.name, was, is));
  }
  if (data_fingerprint != saved.data_fingerprint) {
    data.push_back(fmt::format("the data was {} ({}) and is now {} ({})", past.data.train.string(),
                               saved.data_fingerprint, config.data.train.string(), data_fingerprint));
  }
}

void Changes::require_same_run(const Config& config, const fs::path& checkpoint) const {
  if (is_same_run(config)) return;
  throw InputError("{} belongs to a different run:\n  {}\nFor a new run, choose another run.dir.{}",
                   checkpoint.string(), fmt::join(identity.empty() ? data : identity, "\n  "),
                   identity.empty() ? " To go on with this data, set data.changed_ok = true." : "");
}

}  // namespace megatrain
