#pragma once

#include "app/scale/trial.hpp"

// The three forms of a scaling study's results. Ideal speed is in proportion to the ranks, from the fewest timed.
namespace megatrain {

struct Study {
  std::string_view name;        ///< "strong" or "weak"
  std::string title;            ///< what stays the same
  std::vector<Trial> trials{};  ///< by rising ranks
};

std::string as_table(std::span<const Study> studies);
std::string as_csv(std::span<const Study> studies);
std::string as_svg(std::span<const Study> studies);

}  // namespace megatrain
