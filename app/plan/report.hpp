#pragma once

#include "app/config/config.hpp"
#include "parallel/planner/planner.hpp"

namespace megatrain {

/// What `plan` found.
struct PlanReport {
  const Config& config;
  const Planner& planner;
  int64_t steps;  ///< 0 if they are not known
  Prediction own;
  std::vector<Prediction> best;

  std::string as_text() const;
  std::string as_json() const;
};

}  // namespace megatrain
