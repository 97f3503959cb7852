#pragma once

#include <string>

#include "core/range.hpp"

namespace megatrain {

/// The printable character, in UTF-8, that stands for a byte in a byte-level vocabulary.
inline std::string byte_symbol(uint8_t byte) {
  if (byte > ' ' && byte <= '~') return {static_cast<char>(byte)};
  // The 68 bytes that Latin-1 does not print follow one another from U+0100.
  const int code = byte <= ' ' ? 256 + byte : byte <= 0xa0 ? 162 + byte : byte == 0xad ? 323 : byte;
  return {static_cast<char>(0xc0 | code >> 6), static_cast<char>(0x80 | (code & 0x3f))};
}

}  // namespace megatrain
