#pragma once

#include <bit>
#include <span>
#include <string>
#include <vector>

#include "core/range.hpp"

namespace megatrain {

constexpr int32_t most_token_ids = 1 << 22;

/// Finds a token's id. Empty tokens, which are the gaps in a vocabulary, are left out.
class TokenTable {
 public:
  explicit TokenTable(std::span<const std::string> tokens = {}) : slots_(std::bit_ceil(2 * tokens.size() + 1)) {
    for (int32_t id = 0; id < std::ssize(tokens); ++id) {
      const std::string& token = tokens[id];
      if (token.empty()) continue;
      slots_[slot_of(token)] = {static_cast<uint32_t>(text_.size()), static_cast<uint32_t>(token.size()), id};
      text_ += token;
    }
  }

  /// The last id of `token`, or -1.
  int32_t find(std::string_view token) const { return slots_[slot_of(token)].id; }

 private:
  struct Slot {
    uint32_t start = 0, size = 0;  ///< in `text_`
    int32_t id = -1;
  };

  size_t slot_of(std::string_view token) const {
    for (size_t at = std::hash<std::string_view>()(token);; ++at) {
      at &= slots_.size() - 1;
      const Slot& slot = slots_[at];
      if (slot.id < 0 || std::string_view(text_.data() + slot.start, slot.size) == token) return at;
    }
  }

  std::string text_;
  std::vector<Slot> slots_;
};

}  // namespace megatrain
