#pragma once

#include "io/corpus/parse/syntax.hpp"

namespace megatrain {

/// A record is its length and that length's checksum, then the payload and its checksum.
constexpr int64_t tfrecord_header_bytes = 12, tfrecord_footer_bytes = 4;

/// Whether `bytes` start with a length below 2^32 and its checksum.
bool starts_tfrecord(std::string_view bytes);

/// Verifies each record, a tf.train.Example, and gives its offset and the integers of its feature "text".
void parse_tfrecords(std::string_view bytes, FunctionRef<void(int64_t offset, std::span<const int32_t> ids)> take);

}  // namespace megatrain
