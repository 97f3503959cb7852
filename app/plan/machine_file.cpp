#include "app/plan/machine_file.hpp"

#include <deque>
#include <set>

#include "app/config/field.hpp"
#include "core/precision_names.hpp"

namespace megatrain {
namespace {

constexpr int64_t most_file_bytes = 1 << 20;
constexpr std::array precisions{DType::bf16, DType::fp16, DType::fp32};

const std::map<std::string_view, std::string_view>& built_in_texts() {
  static const std::map<std::string_view, std::string_view> texts{
#include "built_in_machines.inc"
  };
  return texts;
}

std::vector<std::string_view> built_in_names() {
  std::vector<std::string_view> names;
  for (const auto& [name, text] : built_in_texts()) names.push_back(name);
  return names;
}

struct MachineKey {
  std::string_view name;
  Field field;
  bool is_required = true;
};

/// Three digits are more than any of these is known to.
Field amount(double& member, Interval interval = {.low = 1e-12, .high = 1e21}) {
  Field field = real(member, interval);
  field.write = [&member] { return fmt::format("{:.3g}", member); };
  return field;
}

std::vector<MachineKey> node_keys(Machine& m) {
  return {{"device", choice(m.has_gpus, {{"cpu", false}, {"cuda", true}})},
          {"precision", choice(m.precision, {{"bf16", DType::bf16}, {"fp16", DType::fp16}, {"fp32", DType::fp32}})},
          {"devices_per_node", integer(m.devices_per_node, 1, 1 << 16)},
          {"nodes", integer(m.nodes, 0, 1 << 20), false},
          {"most_threads", integer(m.most_threads, 0, 1 << 16), false},
          {"memory_bytes", amount(m.memory, {.low = 1e6, .high = 1e16})},
          {"host_memory_bytes", amount(m.host_memory, {.high = 1e16}), false},
          {"reserved_bytes", amount(m.reserved, {.high = 1e16})}};
}

std::vector<MachineKey> link_keys(Machine& m) {
  return {{"overlap", amount(m.overlap, {.high = 1})},
          {"host_bandwidth", amount(m.host_bandwidth)},
          {"island_ranks", integer(m.island_ranks, 0, 1 << 16), false},
          {"island_bandwidth", amount(m.island_bandwidth, {.high = 1e21}), false},
          {"node_bandwidth", amount(m.node.bandwidth)},
          {"node_latency", amount(m.node.latency)},
          {"adapters", integer(m.adapters, 1, 1 << 16)},
          {"adapter_bandwidth", amount(m.adapter.bandwidth)},
          {"adapter_latency", amount(m.adapter.latency)}};
}

std::vector<MachineKey> speed_keys(Machine::Speed& speed) {
  constexpr std::array<std::string_view, Rates{}.size()> names{
      "launches",       "gemm_flops",   "gemm_bytes",   "attention_flops", "scores",
      "attention_rows", "kernel_bytes", "exponentials", "draws",           "memory_bytes"};
  std::vector<MachineKey> keys{{"peak_flops", amount(speed.peak_flops)}};
  for (size_t kind = 0; kind < names.size(); ++kind) keys.push_back({names[kind], amount(speed.rates[kind])});
  return keys;
}

/// A file's values over those of the machine that it is like, by their dotted names in lower case.
class Settings : Immovable {
 public:
  Settings(std::string_view text, std::string file) : file_(std::move(file)) {
    add(text);
    std::string like;
    if (read("like", name_among(like, built_in_names()))) add(built_in_texts().at(like));
  }

  bool has_table(std::string_view name) const { return tables_.contains(std::string(name)); }

  /// Reads `keys`, whose names follow `prefix`. Those that `have_values` may be missing.
  void read(const std::string& prefix, const std::vector<MachineKey>& keys, bool have_values = false) {
    for (const auto& [name, field, is_required] : keys) {
      const std::string full = fmt::format("{}{}", prefix, name);
      if (!read(full, field) && is_required && !have_values) missing_.push_back(full);
    }
  }

  void finish() const {
    for (const auto& [name, value] : unread_) {
      throw InputError("{}: {} is not a key of a machine. docs/planning.md lists those.", where(*value), name);
    }
    if (missing_.empty()) return;
    throw InputError("{}: it lacks {}. Give all keys, or start from a built-in machine, as in like = \"dgx-h100\".",
                     file_, fmt::join(missing_, ", "));
  }

 private:
  std::string where(const toml::node& value) const { return fmt::format("{}:{}", file_, value.source().begin.line); }

  /// What is there already stays.
  void add(std::string_view text) {
    try {
      documents_.push_back(toml::parse(text));
    } catch (const toml::parse_error& error) {
      throw InputError("{}:{}: this is not valid TOML: {}", file_, error.source().begin.line, error.description());
    }
    const auto add_value = [&](const std::string& name, const toml::node& value) {
      if (!unread_.emplace(name, &value).second && documents_.size() == 1)
        throw InputError("{}: {} is given twice.", where(value), name);
    };
    for (const auto& [key, value] : documents_.back()) {
      const std::string name = lower_case(key.str());
      if (!value.is_table()) {
        add_value(name, value);
        continue;
      }
      tables_.insert(name);
      for (const auto& [inner, inner_value] : *value.as_table())
        add_value(fmt::format("{}.{}", name, lower_case(inner.str())), inner_value);
    }
  }

  /// Gives whether the key is there.
  bool read(const std::string& name, const Field& field) {
    const auto entry = unread_.extract(name);
    if (!entry || field.read(*entry.mapped(), {})) return !entry.empty();
    throw InputError("{}: {} = {} will not do. It must be {}.", where(*entry.mapped()), name,
                     toml_text(*entry.mapped()), field.accepts);
  }

  std::string file_;
  std::deque<toml::table> documents_;
  std::map<std::string, const toml::node*> unread_;
  std::set<std::string> tables_;
  std::vector<std::string> missing_;
};

Machine parse_machine(std::string_view text, const std::string& file) {
  Settings settings(text, file);
  Machine machine;
  machine.name = file;
  settings.read("", node_keys(machine));
  settings.read("links.", link_keys(machine));
  Machine::Speed& usual = machine.speeds[machine.precision];
  settings.read(fmt::format("{}.", name_of(machine.precision)), speed_keys(usual));
  for (const DType precision : precisions) {
    if (precision != machine.precision && settings.has_table(name_of(precision)))
      settings.read(fmt::format("{}.", name_of(precision)), speed_keys(machine.speeds[precision] = usual), true);
  }
  settings.finish();
  if (machine.island_ranks > 0 && machine.island_bandwidth == 0)
    throw InputError("{}: links.island_ranks needs a links.island_bandwidth.", file);
  return machine;
}

}  // namespace

bool is_built_in_machine(std::string_view name) { return built_in_texts().contains(name); }

std::string built_in_machine_names() { return fmt::to_string(fmt::join(built_in_names(), ", ")); }

Machine built_in_machine(std::string_view name) { return parse_machine(built_in_texts().at(name), std::string(name)); }

Machine load_machine(const Group& world, const std::string& name_or_file) {
  if (const std::string name = lower_case(name_or_file); is_built_in_machine(name)) return built_in_machine(name);
  std::string text;
  world.on_root([&] {
    if (std::error_code error; !fs::exists(name_or_file, error))
      throw InputError("{}: is no file, and no built-in machine. Those are {}.", name_or_file,
                       built_in_machine_names());
    text = read_text_file(name_or_file, most_file_bytes);
  });
  world.broadcast(text);
  return parse_machine(text, name_or_file);
}

Machine load_machine(const Group& world, const Config& config) {
  try {
    return load_machine(world, config.machine);
  } catch (const InputError& error) {
    throw InputError("{}: parallel.machine: {}", config.where("parallel.machine"), error.what());
  }
}

std::string render_machine(Machine machine) {
  std::string text;
  const auto add = [&](const std::vector<MachineKey>& keys) {
    for (const MachineKey& key : keys) text += fmt::format("{} = {}\n", key.name, key.field.write());
  };
  add(node_keys(machine));
  text += "\n[links]\n";
  add(link_keys(machine));
  for (auto& [precision, speed] : machine.speeds) {
    text += fmt::format("\n[{}]\n", name_of(precision));
    add(speed_keys(speed));
  }
  return text;
}

}  // namespace megatrain
