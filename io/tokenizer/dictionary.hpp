#pragma once

#include <array>
#include <nlohmann/json_fwd.hpp>

#include "io/tokenizer/token_table.hpp"
#include "io/tokenizer/tokenizer.hpp"

namespace megatrain {

/// fairseq's: a token is a word between white space.
class Dictionary final : public Tokenizer {
 public:
  /// The ids that dict.txt does not list.
  static constexpr std::array<std::string_view, 4> reserved{"<s>", "<pad>", "</s>", "<unk>"};

  /// `tokens` starts with `reserved`.
  Dictionary(std::vector<std::string> tokens, bool append_mask);

  std::unique_ptr<TextEncoder> encoder() const override;
  std::string description() const override;
  uint64_t fingerprint() const override;
  void save(const fs::path& folder, const Frame& frame) const override;
  /// That of the tokenizer.json that `save` writes.
  nlohmann::json pre_tokenizer() const;

 private:
  std::string join(std::span<const int32_t> ids) const override;

  TokenTable words_;
  std::array<int32_t, 256> residues_{};  ///< if it is a protein dictionary
};

}  // namespace megatrain
