#pragma once

#include "app/commands/commands.hpp"

namespace megatrain {

struct ScaleOptions {
  std::string study = "both";  ///< or "strong" or "weak"
  std::string ranks;           ///< counts, with commas between
  int64_t warmup = 2, steps = 5;
  double longest_step = 120;  ///< seconds
  std::string output;
};

void scale(const Group& world, const ConfigSource& source, const ScaleOptions& options, Log& log);

}  // namespace megatrain
