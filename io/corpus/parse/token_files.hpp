#pragma once

#include <string_view>

#include "io/corpus/shard.hpp"

// The headers of the formats that are read in place. What is wrong is an InputError without a file's name.
namespace megatrain {

bool starts_index(std::string_view bytes);
bool starts_llmc(std::string_view bytes);

/// Of Megatron's or fairseq's .idx, in either format. It reads only the ends of the tables, and `ids_bytes` is the size
/// that the .bin must have.
ShardLayout parse_index(std::string_view bytes);
ShardLayout parse_llmc(std::string_view bytes);

}  // namespace megatrain
