#pragma once

#include "app/config/config.hpp"
#include "io/checkpoint/run_state.hpp"

namespace megatrain {

/// How a resolved config and its data differ from a checkpoint's. Each line has both values.
struct Changes {
  Changes() = default;
  Changes(const Config& config, const std::string& data_fingerprint, const RunState& saved);

  /// Throws an InputError unless the checkpoint belongs to this run.
  void require_same_run(const Config& config, const fs::path& checkpoint) const;
  bool is_same_run(const Config& config) const { return identity.empty() && (data.empty() || config.data.changed_ok); }

  std::vector<std::string> identity;  ///< the seed, the model and the optimizer's kind
  std::vector<std::string> data;
  std::vector<std::string> results;  ///< the others that change what later steps compute
  std::vector<std::string> rest;
};

}  // namespace megatrain
