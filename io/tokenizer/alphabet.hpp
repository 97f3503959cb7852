#pragma once

#include <array>

#include "io/tokenizer/tokenizer.hpp"

namespace megatrain {

/// A protein tokenizer: one token a residue. It reads letters of either case, '-' and '.', and skips white space.
class Alphabet final : public Tokenizer {
 public:
  /// One of `names()`.
  explicit Alphabet(std::string_view name);
  static std::vector<std::string_view> names();

  std::unique_ptr<TextEncoder> encoder() const override;
  std::string description() const override;
  void save(const fs::path& folder, const Frame& frame) const override;

 private:
  std::string join(std::span<const int32_t> ids) const override;

  std::array<int32_t, 256> ids_{};
};

/// Each byte's id in a protein vocabulary, for `residue_encoder`. A letter that it lacks is unknown, but J is X.
std::array<int32_t, 256> residue_ids(std::span<const std::string> tokens, int32_t unknown);
std::unique_ptr<TextEncoder> residue_encoder(const std::array<int32_t, 256>& ids);

}  // namespace megatrain
