#pragma once

#include "app/config/config.hpp"
#include "parallel/planner/planner.hpp"

namespace megatrain {

/// An SVG of the predicted speed and MFU on the planner's ranks and on their halves, quarters and so on: of the best
/// layout, and of the config's own where it fits.
std::string draw_predicted_scaling(const Config& config, const Planner& whole);

}  // namespace megatrain
