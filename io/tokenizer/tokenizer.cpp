#include "io/tokenizer/tokenizer.hpp"

#include <xxhash.h>

#include "io/tokenizer/unicode.hpp"

namespace megatrain {

std::string Tokenizer::title() const {
  if (kind_ == TokenizerKind::alphabet) return fmt::format("the {} alphabet", name_);
  if (kind_ == TokenizerKind::bytes) return "the bytes tokenizer";
  const std::string_view what = kind_ == TokenizerKind::bpe         ? "byte-level BPE"
                                : kind_ == TokenizerKind::wordpiece ? "WordPiece vocabulary"
                                                                    : "fairseq dictionary";
  return fmt::format("a {} of {} tokens", what, fmt::group_digits(size()));
}

std::vector<int32_t> Tokenizer::encode(std::string_view text) const {
  std::vector<int32_t> ids;
  encoder()->encode(text, ids);
  return ids;
}

std::string Tokenizer::decode(std::span<const int32_t> ids) const {
  std::vector<int32_t> kept(ids.begin(), ids.end());
  std::erase_if(kept, [&](int32_t id) { return id < 0 || id >= size(); });
  return with_replacement_characters(join(kept));
}

uint64_t Tokenizer::fingerprint() const {
  const std::string text = description();
  return XXH3_64bits(text.data(), text.size());
}

int32_t Tokenizer::add(std::string token, bool special) {
  tokens_.push_back(std::move(token));
  is_special_.push_back(special ? 1 : 0);
  return size() - 1;
}

}  // namespace megatrain
