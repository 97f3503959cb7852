#pragma once

#include <string>
#include <vector>

#include "io/files.hpp"

namespace megatrain {

struct Mutation {
  char from = 0, to = 0;  ///< upper case
  int64_t place = 0;      ///< from 0
};

/// Mutations that are made together.
struct Variant {
  std::string label;                ///< as its file spells it
  std::vector<Mutation> mutations;  ///< by place; none for the wild type
  int64_t line = 0;
};

/// A list with a variant a line, or a table with commas, semicolons or tabs and a column of them. What cannot be read
/// for certain is an InputError that names the line.
std::vector<Variant> read_variants(const fs::path& path);

/// Each substitution by one of `letters`, by place.
std::vector<Variant> all_substitutions(std::string_view sequence, std::string_view letters);

}  // namespace megatrain
