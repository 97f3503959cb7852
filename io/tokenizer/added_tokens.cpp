#include "io/tokenizer/added_tokens.hpp"

#include "io/tokenizer/unicode.hpp"

namespace megatrain {
namespace {

/// Unicode's \w.
bool is_word_character(int32_t code) {
  const Category category = category_of(code);
  const bool joiner = code == 0x200c || code == 0x200d;
  const bool enclosed_letter =
      (code >= 0x24b6 && code <= 0x24e9) || (code >= 0x1f130 && code <= 0x1f18f && (code - 0x1f130) % 32 < 26);
  return joiner || enclosed_letter || (category <= Category::connector && category != Category::number);
}

}  // namespace

AddedTokenFinder::AddedTokenFinder(std::vector<AddedToken> tokens, bool skip_special)
    : tokens_(std::move(tokens)), skip_special_(skip_special) {
  std::erase_if(tokens_, [](const AddedToken& token) { return token.text.empty(); });
  std::ranges::stable_sort(tokens_, {}, &AddedToken::text);
  for (const AddedToken& token : tokens_) starts_token_[static_cast<uint8_t>(token.text[0])] = true;
}

const AddedToken* AddedTokenFinder::longest_prefix(std::string_view text) const {
  const AddedToken* longest = nullptr;
  std::span<const AddedToken> rest = tokens_;  // those that share the first `at` bytes with the text
  for (size_t at = 0; at < text.size() && !rest.empty(); ++at) {
    const auto byte = [at](std::string_view s) { return at < s.size() ? int{static_cast<uint8_t>(s[at])} : -1; };
    const auto key = [&](const AddedToken& token) { return byte(token.text); };
    rest = {std::ranges::lower_bound(rest, byte(text), {}, key), std::ranges::upper_bound(rest, byte(text), {}, key)};
    if (!rest.empty() && rest.front().text.size() == at + 1) longest = &rest.front();
  }
  return longest;
}

void AddedTokenFinder::split(std::string_view text, std::vector<int32_t>& ids,
                             FunctionRef<void(std::string_view)> plain) const {
  size_t done = 0, stripped = 0;  // `stripped` is the end of the last run of white space that a token took
  for (size_t at = tokens_.empty() ? text.size() : 0; at < text.size();) {
    const AddedToken* token = starts_token_[static_cast<uint8_t>(text[at])] ? longest_prefix(text.substr(at)) : nullptr;
    if (token == nullptr) {
      ++at;
      continue;
    }
    size_t start = at;
    at += token->text.size();
    if (skip_special_ && token->special) continue;
    const auto before = [&] { return start > 0 ? character_at(text, previous_character(text, start)) : 0; };
    const auto after = [&](size_t end) { return end < text.size() ? character_at(text, end) : 0; };
    if (token->single_word && (is_word_character(before()) || is_word_character(after(at)))) continue;
    while (token->lstrip && start > done && is_white_space(before())) start = previous_character(text, start);
    if (done < start) plain(text.substr(done, start - done));
    ids.push_back(token->id);
    done = at;
    if (token->rstrip) {
      stripped = std::max(stripped, at);
      while (is_white_space(after(stripped))) next_character(text, stripped);
      done = stripped;
    }
  }
  if (done < text.size()) plain(text.substr(done));
}

}  // namespace megatrain
