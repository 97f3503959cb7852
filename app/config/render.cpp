#include "app/config/keys.hpp"

namespace megatrain {

std::string render_config(const Config& config) {
  Config copy = config;
  std::string text = fmt::format("{}: every key, as resolved for the latest job.\n", resolved_config_mark);
  std::string table;
  for (const Key& key : declare_keys(copy)) {
    if (std::exchange(table, key.table()) != key.table()) text += fmt::format("\n[{}]\n", table);
    const std::string value = key.field.write();
    text += value.empty() ? fmt::format("# {} is not set\n", key.name_in_table())
                          : fmt::format("{} = {}\n", key.name_in_table(), value);
  }
  return text;
}

std::string render_reference() {
  Config config;
  std::string text =
      "# Config keys\n\n"
      "`megatrain keys` prints this page from the keys' declarations.\n\n"
      "A config is a TOML file of at most 1 MiB. After it on the command line, `table.key=value` overrides a key, and "
      "a\n"
      "string needs no quotes. A path in the file starts from the file's folder, and one on the command line from the\n"
      "working directory. Keys and choices may be in any letter case.\n\n"
      "A key that the model or the optimizer has no use for is refused, unless it has its default. One that only this\n"
      "job's data, schedule, precision or layout leaves idle gets a note at the start of training.\n";
  std::string table;
  for (const Key& key : declare_keys(config)) {
    if (std::exchange(table, key.table()) != key.table()) {
      text += fmt::format("\n## [{}]\n\n| Key | Default | Values | Meaning |\n| --- | --- | --- | --- |\n", table);
    }
    const std::string_view quote = key.fallback.is_derived ? "" : "`";
    text += fmt::format("| `{0}` | {1}{2}{1} | {3} | {4} |\n", key.name_in_table(), quote, key.fallback.text,
                        key.field.accepts, key.help);
  }
  return text;
}

}  // namespace megatrain
