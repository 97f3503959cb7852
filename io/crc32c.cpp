#include "io/crc32c.hpp"

#include <array>

#include "io/files.hpp"

namespace megatrain {
namespace {

/// [zeros][byte]: the remainder of a byte that so many zero bytes follow.
constexpr auto remainders = [] {
  std::array<std::array<uint32_t, 256>, 8> table{};
  for (uint32_t byte = 0; byte < 256; ++byte) {
    uint32_t crc = byte;
    for (auto& row : table) {
      for (int bit = 0; bit < 8; ++bit) crc = crc >> 1 ^ ((crc & 1U) != 0 ? 0x82f63b78U : 0U);
      row[byte] = crc;
    }
  }
  return table;
}();

}  // namespace

uint32_t masked_crc32c(std::string_view bytes) {
  uint32_t crc = ~0U;
  for (; bytes.size() >= 8; bytes.remove_prefix(8)) {
    const uint64_t word = value_at<uint64_t>(bytes, 0) ^ crc;
    crc = 0;
    for (int i = 0; i < 8; ++i) crc ^= remainders[7 - i][word >> 8 * i & 0xff];
  }
  for (const char byte : bytes) crc = crc >> 8 ^ remainders[0][(crc ^ static_cast<uint8_t>(byte)) & 0xff];
  return std::rotr(~crc, 15) + 0xa282ead8U;
}

}  // namespace megatrain
