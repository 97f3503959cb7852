#include "app/config/starting_model.hpp"

#include "app/config/tables/tables.hpp"
#include "app/run/saved_model.hpp"

namespace megatrain {

void open_starting_model(const Group& world, Config& config) {
  try {
    config.start = std::make_shared<SavedModel>(world, config.from);
  } catch (const InputError& error) {
    try {
      config.start = std::make_shared<SavedModel>(world, run_folder_of(config));
    } catch (const InputError&) {
      throw InputError("{}", error.what());
    }
    config.start_error = error.what();
  }
  config.preset = config.start->preset();
  config.model = config.start->config();
}

void require_same_start(const Group& world, const Config& config, const RunState& saved, const fs::path& checkpoint) {
  if (config.from.empty()) return;
  world.on_root([&] {
    const Config past = read_saved_model_keys(saved, checkpoint);
    const auto from_run = [](const Config& run) { return run.from.lexically_relative(run.run.dir); };
    std::error_code error;
    if (!past.from.empty() && (from_run(past) == from_run(config) || !fs::exists(past.from, error) ||
                               fs::equivalent(past.from, config.from, error)))
      return;
    throw InputError(
        "{} belongs to a different run:\n  model.from was {} and is now {}\nFor a new run, choose another run.dir.",
        checkpoint.string(), past.from.empty() ? "not set" : toml_string(past.from.string()),
        toml_string(config.from.string()));
  });
}

Config read_saved_model_keys(const RunState& saved, const fs::path& checkpoint) {
  Config config;
  config.file = checkpoint.string();
  toml::table document;
  try {
    document = toml::parse(saved.config);
  } catch (const toml::parse_error& error) {
    throw InputError("{}: its config is not valid TOML: {}", config.file, error.description());
  }
  std::vector<std::string> errors;
  Rules rules(config, errors);
  for (const Key& key : declare_keys(config)) {
    const toml::node* value = document.at_path(key.name).node();
    if (value == nullptr || (key.table() != "model" && key.name != "run.dir" && key.name != "data.seq_len")) continue;
    config.origins[key.name] = config.file;
    rules.require(key.field.read(*value, {}), key.name, "its {} = {} is not one that this version knows.", key.name,
                  toml_text(*value));
  }
  rules.require(config.given("model.preset") && config.given("model.vocab"), "model.preset",
                "its config has no model.");
  if (errors.empty()) resolve_model(config, rules);
  if (!errors.empty()) throw InputError("{}", fmt::join(errors, "\n"));
  // The first release's configs leave the special ids to the alphabet.
  if (config.model.objective == Objective::masked && config.model.special.mask < 0 && !saved.tokenizer.empty())
    config.model.special = tokenizer_from_description(saved.tokenizer, config.file)->special();
  return config;
}

}  // namespace megatrain
