#pragma once

#include <cstdint>
#include <string_view>

namespace megatrain {

/// TFRecord's checksum: CRC-32C, rotated and offset. zlib has only the other CRC-32.
uint32_t masked_crc32c(std::string_view bytes);

}  // namespace megatrain
