#include "app/config/changes.hpp"

#include "app/config/data_fields.hpp"
#include "app/config/idle_keys.hpp"
#include "app/config/keys.hpp"
#include "app/config/starting_model.hpp"

namespace megatrain {
namespace {

/// Tokenizers are compared by what they do, wherever their files lie.
void note_tokenizer(std::string_view role, const SharedTokenizer& was, const SharedTokenizer& is,
                    std::vector<std::string>& lines) {
  if (!is) {
    lines.push_back(fmt::format("{} was {} and is now not set", role, was->title()));
  } else if (was->fingerprint() != is->fingerprint()) {
    lines.push_back(fmt::format(R"({} was "{}" and is now "{}": {} ({:016x}) against {} ({:016x}))", role, was->name(),
                                is->name(), was->title(), was->fingerprint(), is->title(), is->fingerprint()));
  }
}

/// Gives whether the value that a saved config had is known. One from before a key existed had its default.
bool read_past(const Key& key, const toml::table& document) {
  // These have been read together. A special id that nothing named may come later, with a tokenizer or other data.
  if (key.table() == "model") return !key.name.starts_with("model.special.") || !key.field.write().empty();
  const toml::node* value = document.at_path(key.name).node();
  return value == nullptr ? key.reset() : key.field.read(*value, {});
}

std::string shown(const Key& key) {
  const std::string value = key.field.write();
  return value.empty() ? "not set" : value;
}

}  // namespace

Changes::Changes(const Config& config, const std::string& data_fingerprint, const RunState& saved) {
  const toml::table document = toml::parse(saved.config);
  Config present = config;
  Config past = read_saved_model_keys(saved, "the checkpoint");
  const std::vector<Key> present_keys = declare_keys(present);
  const std::vector<Key> past_keys = declare_keys(past);
  const IdleKeys idle = keys_idle_in_run(config);
  for (size_t i = 0; i < present_keys.size(); ++i) {
    const Key& key = present_keys[i];
    if (!read_past(past_keys[i], document) || std::ranges::count(idle, key.name, &IdleKey::name) > 0) continue;
    const std::string was = shown(past_keys[i]);
    const std::string is = shown(key);
    if (was == is || key.on_change == OnChange::nothing) continue;
    auto& lines = key.on_change == OnChange::refuse    ? identity
                  : key.on_change == OnChange::data    ? data
                  : key.on_change == OnChange::results ? results
                                                       : rest;
    lines.push_back(fmt::format("{} was {} and is now {}", key.name, was, is));
  }
  if (const TokenizerPair& now = config.data.tokenizers;
      !saved.tokenizer.empty() && now.description() != saved.tokenizer) {
    const TokenizerPair before = TokenizerPair::from_description(saved.tokenizer, "the checkpoint");
    note_tokenizer("data.tokenizer", before.target, now.target, identity);
    if (before.source || now.source)
      note_tokenizer("the source's tokenizer", before.for_source(), now.for_source(), identity);
  }
  if (data_fingerprint != saved.data_fingerprint) {
    data.push_back(fmt::format("the data was {} ({}) and is now {} ({})", data_sources(past.data.train).write(),
                               saved.data_fingerprint, data_sources(present.data.train).write(), data_fingerprint));
  }
}

void Changes::require_same_run(const Config& config, const fs::path& checkpoint) const {
  if (is_same_run(config)) return;
  throw InputError("{} belongs to a different run:\n  {}\nFor a new run, choose another run.dir.{}",
                   checkpoint.string(), fmt::join(identity.empty() ? data : identity, "\n  "),
                   identity.empty() ? " To go on with this data, set data.changed_ok = true." : "");
}

}  // namespace megatrain
