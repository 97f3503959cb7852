#include "app/plan/machine_file.hpp"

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

/// One table of a file, with its names in lower case.
class Entries {
 public:
  Entries(const toml::table& table, std::string file, std::string prefix)
      : file_(std::move(file)), prefix_(std::move(prefix)) {
    for (const auto& [name, value] : table) {
      if (!unread_.emplace(lower_case(name.str()), &value).second)
        throw InputError("{}: {}{} is given twice.", where(value), prefix_, lower_case(name.str()));
    }
  }

  const toml::node* take(std::string_view name) {
    known_.push_back(name);
    auto entry = unread_.extract(std::string(name));
    return entry ? entry.mapped() : nullptr;
  }

  std::optional<Entries> take_table(std::string_view name) {
    const toml::node* value = take(name);
    if (value == nullptr) return {};
    if (!value->is_table()) throw InputError("{0}: {1} must be a table, [{1}].", where(*value), name);
    return Entries(*value->as_table(), file_, fmt::format("{}.", name));
  }

  /// Gives whether the key is there.
  bool read(std::string_view name, const Field& field) {
    const toml::node* value = take(name);
    if (value == nullptr || field.read(*value, {})) return value != nullptr;
    throw InputError("{}: {}{} = {} will not do. It must be {}.", where(*value), prefix_, name, toml_text(*value),
                     field.accepts);
  }

  /// Reads all that is left. Keys that are `inherited` may be missing.
  void finish(const std::vector<MachineKey>& keys, bool inherited) {
    std::vector<std::string_view> missing;
    for (const auto& [name, field, is_required] : keys) {
      if (!read(name, field) && is_required && !inherited) missing.push_back(name);
    }
    for (const auto& [name, value] : unread_) {
      throw InputError("{}: {}{} is not a key of a machine. Here these are: {}.", where(*value), prefix_, name,
                       fmt::join(known_, ", "));
    }
    if (missing.empty()) return;
    throw InputError("{}: it lacks {}{}. Give all keys, or start from a built-in machine, as in like = \"dgx-h100\".",
                     file_, prefix_, fmt::join(missing, ", " + prefix_));
  }

 private:
  std::string where(const toml::node& value) const { return fmt::format("{}:{}", file_, value.source().begin.line); }

  std::string file_, prefix_;
  std::map<std::string, const toml::node*> unread_;
  std::vector<std::string_view> known_;
};

Machine parse_machine(std::string_view text, const std::string& file) {  // NOLINT(misc-no-recursion): one level
  toml::table document;
  try {
    document = toml::parse(text);
  } catch (const toml::parse_error& error) {
    throw InputError("{}:{}: this is not valid TOML: {}", file, error.source().begin.line, error.description());
  }
  Entries top(document, file, "");
  std::vector<std::string_view> names;
  for (const auto& [name, unused] : built_in_texts()) names.push_back(name);
  std::string like;
  const bool inherits = top.read("like", name_among(like, names));
  Machine machine = inherits ? parse_machine(built_in_texts().at(like), like) : Machine{};
  machine.name = file;

  std::optional<Entries> links = top.take_table("links");
  std::map<DType, std::optional<Entries>> speeds;
  for (const DType precision : precisions) speeds[precision] = top.take_table(name_of(precision));
  top.finish(node_keys(machine), inherits);
  links.value_or(Entries({}, file, "links.")).finish(link_keys(machine), inherits);
  if (machine.island_ranks > 0 && machine.island_bandwidth == 0)
    throw InputError("{}: links.island_ranks needs a links.island_bandwidth.", file);

  // The table of the usual precision comes first, as the others fall back on it.
  const DType usual = machine.precision;
  const bool has_usual = machine.speeds.contains(usual);
  speeds[usual]
      .value_or(Entries({}, file, fmt::format("{}.", name_of(usual))))
      .finish(speed_keys(machine.speeds[usual]), has_usual);
  for (auto& [precision, entries] : speeds) {
    if (entries && precision != usual)
      entries->finish(speed_keys(machine.speeds.try_emplace(precision, machine.speeds[usual]).first->second), true);
  }
  return machine;
}

}  // namespace

bool is_built_in_machine(std::string_view name) { return built_in_texts().contains(name); }

std::string built_in_machine_names() {
  std::string names;
  for (const auto& [name, text] : built_in_texts()) names += fmt::format("{}{}", names.empty() ? "" : ", ", name);
  return names;
}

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
