#pragma once

#include "app/commands/commands.hpp"

namespace megatrain {

struct PlanOptions {
  std::optional<int64_t> ranks;
  std::string machine, chart;
  bool json = false;
};

void plan(const Group& world, ConfigSource source, const PlanOptions& options, Log& log);

}  // namespace megatrain
