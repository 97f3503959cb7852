#include <deque>
#include <numeric>

#include "app/config/idle_keys.hpp"
#include "app/config/keys.hpp"
#include "app/config/resolve.hpp"
#include "app/config/starting_model.hpp"

namespace megatrain {
namespace {

constexpr int64_t most_config_bytes = 1 << 20;
constexpr std::string_view command_line = "command line";

/// Calls `visit` with the dotted name of each value in a table, and of each table that is empty or one key's value.
void for_each_setting(const toml::table& table, const std::vector<Key>& keys,
                      FunctionRef<void(const std::string&, const toml::node&)> visit, const std::string& prefix = "") {
  for (const auto& [key, value] : table) {
    const std::string name = prefix + std::string(key.str());
    const toml::table* inner = value.as_table();
    const bool is_value =
        inner == nullptr || inner->empty() || std::ranges::count(keys, lower_case(name), &Key::name) > 0;
    is_value ? visit(name, value) : for_each_setting(*inner, keys, visit, name + ".");
  }
}

size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (size_t i = 0; i < a.size(); ++i) {
    size_t diagonal = std::exchange(row[0], i + 1);
    for (size_t j = 0; j < b.size(); ++j) {
      diagonal = std::exchange(row[j + 1], std::min({row[j] + 1, row[j + 1] + 1, diagonal + (a[i] == b[j] ? 0 : 1)}));
    }
  }
  return row.back();
}

/// The right name in the wrong table counts as one slip.
const Key& nearest_key(const std::vector<Key>& keys, std::string_view name) {
  const std::string_view last = name.substr(name.rfind('.') + 1);
  return *std::ranges::min_element(keys, {}, [&](const Key& key) {
    const bool same_table = name.starts_with(std::string(key.table()) + ".");
    return std::min(2 * edit_distance(name, key.name),
                    3 * edit_distance(last, key.name_in_table()) + (same_table ? 0 : 3));
  });
}

std::optional<toml::table> try_value(std::string_view text) {
  try {
    toml::table table = toml::parse(fmt::format("value = {}", text));
    if (table.size() == 1) return table;
  } catch (const toml::parse_error&) {  // the caller takes it as a string
  }
  return std::nullopt;
}

/// Makes TOML of [a.fa, b.fa] and {path = a, weight = 2}, as a shell leaves them.
std::string quote_bare_words(std::string_view text) {
  std::string result;
  for (size_t at = 0; at < text.size();) {
    const size_t end = std::min(text.find_first_of("[]{},=", at), text.size());
    std::string_view word = text.substr(at, end - at);
    while (word.starts_with(' ')) word.remove_prefix(1);
    while (word.ends_with(' ')) word.remove_suffix(1);
    result += word.empty() || try_value(word) ? std::string(word) : toml_string(word);
    result += text.substr(end, 1);
    at = end + 1;
  }
  return result;
}

/// Reads a file's settings and the command line's into a Config, and collects every error.
class Loader : Immovable {
 public:
  explicit Loader(const std::string& file) : keys_(declare_keys(config_)) { config_.file = file; }

  void add_file(const std::string& text) {
    is_resolved_ = text.starts_with(resolved_config_mark);
    try {
      documents_.push_back(toml::parse(text));
    } catch (const toml::parse_error& error) {
      throw InputError("{}:{}: this is not valid TOML: {}", config_.file, error.source().begin.line,
                       error.description());
    }
    const fs::path base = fs::absolute(config_.file).parent_path();
    for_each_setting(documents_.back(), keys_, [&](const std::string& name, const toml::node& value) {
      const std::string where = fmt::format("{}:{}", config_.file, value.source().begin.line);
      if (settings_.contains(lower_case(name)))
        errors_.push_back(fmt::format("{}: {} is given twice.", where, lower_case(name)));
      add(name, {&value, where, base});
    });
  }

  void add_override(const std::string& text) {
    const size_t equals = text.find('=');
    if (equals == std::string::npos) {
      errors_.push_back(fmt::format("{}: {} is not of the form table.key=value.", command_line, toml_string(text)));
      return;
    }
    std::string name = lower_case(text.substr(0, equals));
    std::string value = text.substr(equals + 1);
    // data.train.source=a and data.train.target=b build one table.
    if (const Key* parent = find(name.substr(0, name.rfind('.'))); parent != nullptr && parent->field.takes_tables) {
      std::vector<std::string>& entries = entries_[parent->name];
      entries.push_back(name.substr(name.rfind('.') + 1) + " = " + (try_value(value) ? value : toml_string(value)));
      name = parent->name;
      value = fmt::format("{{{}}}", fmt::join(entries, ", "));
    }
    const Key* key = find(name);
    auto parsed = try_value(value);
    const bool is_nested =
        key != nullptr && key->field.takes_tables && (value.starts_with('[') || value.starts_with('{'));
    if (is_nested && !parsed) parsed = try_value(quote_bare_words(value));
    const bool as_text =
        !parsed || (key != nullptr && key->field.is_text && !is_nested && !(*parsed)["value"].is_string());
    toml::table& document = documents_.emplace_back();
    as_text ? document.insert(name, value) : document.insert(name, *parsed->get("value"));
    for_each_setting(document, keys_, [&](const std::string& full, const toml::node& node) {
      add(full, {&node, std::string(command_line), fs::current_path()});
    });
  }

  /// All ranks call it together, as it opens what model.from names. The other keys are then read over that model.
  void open_start(const Group& world) {
    displace("model.preset", "model.from");
    for (const char* name : {"run.dir", "model.from"}) {
      const auto found = settings_.find(name);
      if (found != settings_.end()) find(name)->field.read(*found->second.value, found->second.base);
    }
    if (config_.from.empty()) return;
    try {
      open_starting_model(world, config_);
    } catch (const InputError& error) {
      errors_.push_back(fmt::format("{}: model.from: {}", settings_.at("model.from").where, error.what()));
    }
  }

  /// `check_files` is for one rank only.
  Config finish(bool check_files) {
    displace("run.steps", "run.epochs");
    displace("data.valid", "data.valid_fraction");
    displace("data.test", "data.test_fraction");
    for (const Key& key : keys_) read(key);
    resolve_config(config_, errors_);
    Rules rules(config_, errors_);
    refuse_idle_keys(config_, is_resolved_, rules);
    if (check_files) std::ranges::move(missing_inputs(config_), std::back_inserter(errors_));
    if (errors_.empty()) return config_;
    // By line, with what has none at the end.
    std::ranges::stable_sort(errors_, {}, [&](const std::string& error) {
      return error.starts_with(config_.file) ? std::strtoul(&error[config_.file.size() + 1], nullptr, 10) - 1 : ~0UL;
    });
    throw InputError("{}", fmt::join(errors_, "\n"));
  }

 private:
  struct Setting {
    const toml::node* value;
    std::string where;
    fs::path base;
  };

  const Key* find(const std::string& name) const {
    const auto found = std::ranges::find(keys_, name, &Key::name);
    return found == keys_.end() ? nullptr : &*found;
  }

  void add(const std::string& written, const Setting& setting) {
    const std::string name = lower_case(written);
    const bool is_known_table =
        std::ranges::any_of(keys_, [&](const Key& key) { return key.name.starts_with(name + "."); });
    if (find(name) != nullptr) {
      settings_.insert_or_assign(name, setting);
    } else if (!is_known_table || !setting.value->is_table()) {
      errors_.push_back(fmt::format("{}: {} is not a known key. The nearest is {}.", setting.where, written,
                                    nearest_key(keys_, name).name));
    }
  }

  /// Of two keys that exclude each other, one on the command line replaces the other in the file.
  void displace(const std::string& a, const std::string& b) {
    if (!settings_.contains(a) || !settings_.contains(b)) return;
    const bool a_overrides = settings_.at(a).where == command_line;
    if (a_overrides != (settings_.at(b).where == command_line)) settings_.erase(a_overrides ? b : a);
  }

  void read(const Key& key) {
    if (const auto found = settings_.find(key.name); found != settings_.end()) {
      const auto& [value, where, base] = found->second;
      config_.origins[key.name] = where;
      if (key.field.read(*value, base)) return;
      errors_.push_back(fmt::format("{}: {} = {} will not do. It must be {}.", where, key.name, toml_text(*value),
                                    key.field.accepts));
    }
    key.reset();  // after a bad value too, so that it causes no further errors
  }

  Config config_;
  std::vector<Key> keys_;
  std::deque<toml::table> documents_;
  std::map<std::string, Setting> settings_;
  std::map<std::string, std::vector<std::string>> entries_;  ///< of tables that the command line gives one by one
  std::vector<std::string> errors_;
  bool is_resolved_ = false;  ///< the file is a run's record, in which an earlier version may have left idle keys
};

}  // namespace

Config load_config(const Group& world, const ConfigSource& source) {
  std::string text;
  world.on_root([&] {
    std::error_code unreachable;
    if (const fs::path resolved = fs::path(source.file) / "config.toml"; fs::exists(resolved, unreachable))
      throw InputError("{}: is a folder. Name its config, {}.", source.file, resolved.string());
    text = read_text_file(source.file, most_config_bytes);
  });
  world.broadcast(text);
  Loader loader(source.file);
  world.together([&] {
    loader.add_file(text);
    for (const std::string& setting : source.overrides) loader.add_override(setting);
  });
  loader.open_start(world);
  Config config;
  world.together([&] { config = loader.finish(world.is_root() && source.needs_data); });
  return config;
}

}  // namespace megatrain
