#include "app/config/tables/tables.hpp"

namespace megatrain {

bool Key::reset() const {
  return !fallback.is_derived && field.read(*toml::parse(fmt::format("value = {}", fallback.text)).get("value"), {});
}

std::vector<Key> declare_keys(Config& config) {
  std::vector<Key> keys;
  for (const auto table : {run_keys, model_keys, data_keys, optimizer_keys, parallel_keys, upkeep_keys})
    std::ranges::move(table(config), std::back_inserter(keys));
  return keys;
}

}  // namespace megatrain
