#pragma once

#include <array>
#include <cstring>
#include <span>
#include <string_view>
#include <vector>

#include "core/range.hpp"

namespace megatrain {

/// The ids of short words that were seen lately. It grows with use, up to 8 MiB.
class WordCache {
 public:
  /// Appends the ids of `word`, which is not empty. `compute(word)` gives them where they are not kept.
  template <class Compute>
  void append(std::string_view word, std::vector<int32_t>& ids, const Compute& compute) {
    Key key{};
    Entry* entry = nullptr;
    if (word.size() < sizeof(Key)) {
      std::memcpy(key.data(), word.data(), word.size());
      reinterpret_cast<char*>(key.data())[sizeof(Key) - 1] = static_cast<char>(word.size());
      const uint64_t hash = (key[0] ^ key[1] * 0xc2b2ae3d27d4eb4f ^ key[2] * 0x165667b19e3779f9) * 0x9e3779b97f4a7c15;
      entry = &entries_[hash >> (64 - bits_)];
      if (entry->key[0] == key[0] && entry->key[1] == key[1] && entry->key[2] == key[2]) {
        for (uint32_t i = 0; i < entry->count; ++i) ids.push_back(entry->ids[i]);
        return;
      }
    }
    const std::span<const int32_t> computed = compute(word);
    ids.insert(ids.end(), computed.begin(), computed.end());
    if (entry == nullptr || computed.size() > entry->ids.size()) return;
    *entry = {key, static_cast<uint32_t>(computed.size())};
    std::ranges::copy(computed, entry->ids.begin());
    if (bits_ < most_bits && ++stores_ > entries_.size()) entries_.assign(size_t{1} << (bits_ += 3), {});
  }

 private:
  using Key = std::array<uint64_t, 3>;  ///< the word, zeros, and its length in the last byte
  struct alignas(64) Entry {
    Key key{};
    uint32_t count = 0;
    std::array<int32_t, 9> ids{};
  };
  static constexpr int most_bits = 17;

  int bits_ = 8;
  size_t stores_ = 0;
  std::vector<Entry> entries_{size_t{1} << bits_};
};

}  // namespace megatrain
