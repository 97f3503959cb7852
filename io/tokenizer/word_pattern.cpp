#include "io/tokenizer/word_pattern.hpp"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include <array>

#include "io/tokenizer/tokenizer.hpp"
#include "io/tokenizer/unicode.hpp"

namespace megatrain {
namespace {

enum class Class : uint8_t { letter, number, space, other };

constexpr std::array<Class, 128> ascii_classes = [] {
  std::array<Class, 128> table{};
  for (int code = 0; code < 128; ++code) {
    table[code] = (code | 32) >= 'a' && (code | 32) <= 'z' ? Class::letter
                  : code >= '0' && code <= '9'             ? Class::number
                  : is_white_space(code)                   ? Class::space
                                                           : Class::other;
  }
  return table;
}();

Class wide_class(int32_t code) {
  const Category category = category_of(code);
  if (category == Category::letter) return Class::letter;
  if (category <= Category::number) return Class::number;
  return is_white_space(code) ? Class::space : Class::other;
}

inline Class next_class(std::string_view text, size_t& at) {
  const int32_t code = next_character(text, at);
  return code < 0x80 ? ascii_classes[code] : wide_class(code);
}

/// Spells out \s, to which PCRE2 would add U+180E.
std::string for_pcre2(std::string_view pattern) {
  constexpr std::string_view space = R"(\t-\r\x{85}\p{Z})";
  std::string out;
  bool in_class = false;
  for (size_t at = 0; at < pattern.size();) {
    const std::string_view rest = pattern.substr(at);
    const bool property = rest.starts_with(R"(\p{)") || rest.starts_with(R"(\P{)");
    const std::string_view item = rest.substr(0, property          ? std::min(rest.find('}'), rest.size()) + 1
                                                 : rest[0] == '\\' ? 2
                                                                   : 1);
    const auto starts_with_any = [&](std::initializer_list<std::string_view> list) {
      return std::ranges::any_of(list, [&](std::string_view start) { return rest.starts_with(start); });
    };
    const bool letter_escape = item.size() == 2 && std::isalnum(static_cast<uint8_t>(item[1])) != 0;
    if ((letter_escape && std::string_view("sSdrntf").find(item[1]) == std::string_view::npos) ||
        (in_class ? starts_with_any({"[", "&&", R"(\S)"})
                  : starts_with_any({"^", "$", "}+", "{,", "(*", "(?m", "(?i)"}))) {
      throw InputError("the Split pattern has {} at byte {}, which is not supported.",
                       with_replacement_characters(rest.substr(0, 2)), at);
    }
    if (item == "[" || item == "]") in_class = item == "[";
    out += item == R"(\s)"   ? (in_class ? std::string(space) : fmt::format("[{}]", space))
           : item == R"(\S)" ? fmt::format("[^{}]", space)
                             : std::string(item);
    at += item.size();
  }
  return out;
}

std::string error_text(int code) {
  std::array<uint8_t, 256> text{};
  pcre2_get_error_message(code, text.data(), text.size());
  return reinterpret_cast<const char*>(text.data());
}

}  // namespace

size_t gpt2_word_length(std::string_view text) {
  if (text[0] == '\'') {
    for (const std::string_view ending : {"'s", "'t", "'re", "'ve", "'m", "'ll", "'d"}) {
      if (text.starts_with(ending)) return ending.size();
    }
  }
  size_t end = text[0] == ' ' && text.size() > 1 ? 1 : 0;
  const Class run = next_class(text, end);
  for (size_t next = end; end < text.size() && next_class(text, next) == run;) end = next;
  if (run != Class::space || end == text.size()) return end;
  const size_t last = previous_character(text, end);  // the last space goes with the next word
  return last > 0 ? last : end;
}

struct WordPattern::Handles {
  Owned<pcre2_code*, pcre2_code_free> code;
  Owned<pcre2_match_data*, pcre2_match_data_free> match{pcre2_match_data_create(1, nullptr)};
  Owned<pcre2_match_context*, pcre2_match_context_free> context{pcre2_match_context_create(nullptr)};
  decltype(&pcre2_match) run = pcre2_match;
};

WordPattern::WordPattern(std::string_view pattern) : handles_(std::make_unique<Handles>()) {
  if (!handles_->match || !handles_->context) throw std::bad_alloc();
  const std::string text = for_pcre2(pattern);
  int error = 0;
  size_t offset = 0;
  handles_->code.reset(pcre2_compile(reinterpret_cast<const uint8_t*>(text.data()), text.size(), PCRE2_UTF | PCRE2_UCP,
                                     &error, &offset, nullptr));
  if (!handles_->code) throw InputError("the Split pattern is not valid: {}.", error_text(error));
  // A host may forbid executable memory.
  if (pcre2_jit_compile(handles_->code.get(), PCRE2_JIT_COMPLETE) == 0) handles_->run = pcre2_jit_match;
}

WordPattern::WordPattern(WordPattern&&) noexcept = default;
WordPattern::~WordPattern() = default;

void WordPattern::split(std::string_view text, bool keep_gaps, FunctionRef<void(std::string_view)> each) {
  const auto& [code, match, context, run] = *handles_;
  // Sound patterns step back over a run of spaces a few times at most.
  pcre2_set_match_limit(context.get(), std::min<size_t>(1'000'000 + 16 * text.size(), UINT32_MAX));
  const size_t* found = pcre2_get_ovector_pointer(match.get());
  size_t done = 0;
  while (done < text.size()) {
    const int status = run(code.get(), reinterpret_cast<const uint8_t*>(text.data()), text.size(), done,
                           PCRE2_NO_UTF_CHECK, match.get(), context.get());
    if (status == PCRE2_ERROR_NOMATCH) break;
    if (status < 0 || found[0] == found[1]) {
      throw InvalidText("the tokenizer's Split pattern fails on this text: {}.",
                        status < 0 ? error_text(status) : "it has an empty match");
    }
    if (keep_gaps && done < found[0]) each(text.substr(done, found[0] - done));
    done = found[1];
    each(text.substr(found[0], done - found[0]));
  }
  if (keep_gaps && done < text.size()) each(text.substr(done));
}

}  // namespace megatrain
