#pragma once

#include <array>
#include <span>
#include <string>
#include <vector>

#include "core/range.hpp"

namespace megatrain {

/// A protein tokenizer: one token a residue.
class Alphabet {
 public:
  /// One of `names()`.
  explicit Alphabet(std::string_view name);
  static std::vector<std::string_view> names();

  const std::string& name() const { return name_; }
  int32_t size() const { return static_cast<int32_t>(tokens_.size()); }
  /// JSON with the name and every token, which corpora and checkpoints carry.
  std::string description() const;

  /// Sets `ids` from upper-case letters, '-' and '.'.
  void encode(std::string_view protein, std::vector<uint8_t>& ids) const {
    ids.resize(protein.size());
    std::ranges::transform(protein, ids.begin(), [this](char residue) { return ids_[static_cast<uint8_t>(residue)]; });
  }
  bool is_residue(int32_t id) const { return id >= residues.first && id < residues.end(); }

  int32_t begin = 0, end = 0, pad = 0, unknown = 0, mask = 0;
  Range residues;  ///< the ids that are not special

 private:
  std::string name_;
  std::vector<std::string> tokens_;
  std::array<uint8_t, 256> ids_{};
};

}  // namespace megatrain
