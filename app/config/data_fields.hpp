#pragma once

#include "app/config/field.hpp"

// The types of the keys that may be lists or tables.
namespace megatrain {

Field data_sources(std::vector<DataSource>& member);
Field tokenizer_source(TokenizerSource& member);

}  // namespace megatrain
