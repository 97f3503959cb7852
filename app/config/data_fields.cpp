#include "app/config/data_fields.hpp"

namespace megatrain {
namespace {

constexpr std::string_view synthetic = "synthetic";

/// Reads each entry of a table into the field of its name, in any letter case. No other name is acceptable.
bool read_entries(const toml::table& table, const fs::path& base, std::map<std::string, Field> fields) {
  for (const auto& [key, value] : table) {
    const auto field = fields.extract(lower_case(key.str()));
    if (field.empty() || !field.mapped().read(value, base)) return false;
  }
  return true;
}

bool read_source(const toml::node& node, const fs::path& base, DataSource& source) {
  const toml::table* table = node.as_table();
  if (table == nullptr)
    return lower_case(node.value_or(std::string_view())) == synthetic || path(source.path).read(node, base);

  bool has_path = false;
  Field whole = path(source.path);
  whole.read = [&](const toml::node& value, const fs::path&) {  // `path` may itself be a pair
    return has_path = read_source(value, base, source);
  };
  fs::path from, to;
  if (!read_entries(
          *table, base,
          {{"path", whole}, {"source", path(from)}, {"target", path(to)}, {"weight", real(source.weight, positive)}}))
    return false;
  if (has_path) return from.empty() && to.empty();
  source.source = from;
  source.path = to;
  return !from.empty() && !to.empty();
}

std::string write_source(DataSource source) {
  std::string name = source.is_synthetic() ? toml_string(synthetic) : path(source.path).write();
  const std::string weight = source.weight > 0 ? ", weight = " + real(source.weight, positive).write() : "";
  if (!source.source.empty())
    return fmt::format("{{source = {}, target = {}{}}}", path(source.source).write(), name, weight);
  return weight.empty() ? name : fmt::format("{{path = {}{}}}", name, weight);
}

}  // namespace

Field data_sources(std::vector<DataSource>& member) {
  return {R"(a path, "synthetic", `{source = "a.de", target = "a.en"}`, a list of those, or )"
          R"(`[{path = "a", weight = 0.7}, ...]` with every weight above 0)",
          [&member](const toml::node& node, const fs::path& base) {
            std::vector<DataSource> sources;
            const auto add = [&](const toml::node& item) { return read_source(item, base, sources.emplace_back()); };
            if (!(node.is_array() ? std::ranges::all_of(*node.as_array(), add) : add(node))) return false;
            const auto unweighted = std::ranges::count(sources, 0.0, &DataSource::weight);
            if (sources.empty() || (unweighted > 0 && unweighted < std::ssize(sources))) return false;
            member = std::move(sources);
            return true;
          },
          [&member] {
            std::vector<std::string> items(member.size());
            std::ranges::transform(member, items.begin(), write_source);
            return items.size() > 1 ? fmt::format("[{}]", fmt::join(items, ", "))
                                    : fmt::to_string(fmt::join(items, ""));
          },
          true, true};
}

Field tokenizer_source(TokenizerSource& member) {
  return {R"("esm", "protbert", "bytes", a file or folder, or `{vocab = "vocab.json", merges = "merges.txt"}`)",
          [&member](const toml::node& node, const fs::path& base) {
            const TokenizerSource named{lower_case(node.value_or(std::string_view()))};
            fs::path vocab, merges;
            const bool is_sound = named.is_built_in() ||
                                  (node.is_table() ? read_entries(*node.as_table(), base,
                                                                  {{"vocab", path(vocab)}, {"merges", path(merges)}}) &&
                                                         !vocab.empty()
                                                   : path(vocab).read(node, base));
            if (is_sound) member = named.is_built_in() ? named : TokenizerSource{vocab.string(), merges.string()};
            return is_sound;
          },
          [&member]() -> std::string {
            if (member.merges.empty()) return member.empty() ? "" : toml_string(member.name);
            return fmt::format("{{vocab = {}, merges = {}}}", toml_string(member.name), toml_string(member.merges));
          },
          true, true};
}

}  // namespace megatrain
