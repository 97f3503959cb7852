#include "io/tokenizer/normalizer.hpp"

#include <utf8proc.h>

#include <array>

#include "core/error.hpp"
#include "io/tokenizer/unicode.hpp"

namespace megatrain {
namespace {

bool is_ideograph(int32_t code) {
  constexpr std::array<std::pair<int32_t, int32_t>, 7> blocks{{{0x4e00, 0x9fff},
                                                               {0x3400, 0x4dbf},
                                                               {0xf900, 0xfaff},
                                                               {0x20000, 0x2a6df},
                                                               {0x2a700, 0x2b81f},
                                                               {0x2b920, 0x2ceaf},
                                                               {0x2f800, 0x2fa1f}}};
  return std::ranges::any_of(blocks, [&](auto block) { return code >= block.first && code <= block.second; });
}

bool is_noise(int32_t code) {
  if (code < 0x7f) return code < ' ' && code != '\t' && code != '\n' && code != '\r';
  return code == 0xfffd || category_of(code) == Category::control;
}

size_t checked_count(utf8proc_ssize_t count) {
  if (count < 0) throw Failure("utf8proc: {}", utf8proc_errmsg(count));
  return count;
}

void append_decomposed(std::vector<int32_t>& codes, int32_t code) {
  std::array<int32_t, 4> parts{};  // the most that Unicode has in a canonical decomposition
  const size_t count = checked_count(utf8proc_decompose_char(code, parts.data(), 4, UTF8PROC_DECOMPOSE, nullptr));
  codes.insert(codes.end(), parts.begin(), parts.begin() + std::min(count, parts.size()));
}

/// utf8proc's own ordering takes quadratic time in a run of marks.
void order_marks(std::vector<int32_t>& codes) {
  const auto class_of = [](int32_t code) { return utf8proc_get_property(code)->combining_class; };
  for (auto first = codes.begin(); first != codes.end();) {
    const auto last = std::find_if(first, codes.end(), [&](int32_t code) { return class_of(code) == 0; });
    if (last - first > 1) std::ranges::stable_sort(first, last, {}, class_of);
    first = last == codes.end() ? last : last + 1;
  }
}

/// Moves the characters of `run` to `out`.
void finish_run(const Normalizer& steps, std::vector<int32_t>& run, std::string& out) {
  if (steps.compose || steps.strip_accents) order_marks(run);
  if (steps.compose) {
    const auto options = static_cast<utf8proc_option_t>(UTF8PROC_COMPOSE | UTF8PROC_STABLE);
    run.resize(checked_count(utf8proc_normalize_utf32(run.data(), std::ssize(run), options)));
  }
  for (const int32_t code : run) {
    if (steps.strip_accents && category_of(code) == Category::accent) continue;
    append_character(out, steps.lower_case ? utf8proc_tolower(code) : code);
    if (steps.lower_case && code == 0x130) append_character(out, 0x307);  // the dot of a dotted I
  }
  run.clear();
}

}  // namespace

std::string_view Normalizer::apply(std::string_view text, std::string& buffer) const {
  if (*this == Normalizer{}) return text;
  buffer.clear();
  std::vector<int32_t> run;  // since the last ASCII character, which nothing before it combines with
  for (size_t at = 0; at < text.size();) {
    int32_t code = next_character(text, at);
    if (clean && is_noise(code)) continue;
    if (clean && is_white_space(code)) code = ' ';
    if (code < 0x80) {
      if (!run.empty()) finish_run(*this, run, buffer);
      if (at == text.size() || static_cast<uint8_t>(text[at]) < 0x80) {
        buffer += static_cast<char>(lower_case && code >= 'A' && code <= 'Z' ? code + ('a' - 'A') : code);
        continue;
      }
    }
    if (code == 0x11a7) finish_run(*this, run, buffer);  // utf8proc 2.8 would lose it in the syllable before
    const bool spaced = space_cjk && is_ideograph(code);
    if (spaced) run.push_back(' ');
    compose || strip_accents ? append_decomposed(run, code) : run.push_back(code);
    if (spaced) run.push_back(' ');
  }
  finish_run(*this, run, buffer);
  return buffer;
}

}  // namespace megatrain
