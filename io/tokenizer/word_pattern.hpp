#pragma once

#include <memory>
#include <string>

#include "core/function_ref.hpp"
#include "core/range.hpp"

namespace megatrain {

constexpr std::string_view gpt2_pattern =
    R"('s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)";

/// The length of the match of `gpt2_pattern` at the start of `text`, which is valid UTF-8 and not empty.
size_t gpt2_word_length(std::string_view text);

/// A regular expression of a tokenizer.json, compiled for one thread.
class WordPattern {
 public:
  /// Syntax that Oniguruma, for which it was written, and PCRE2 read differently is an InputError.
  explicit WordPattern(std::string_view pattern);
  WordPattern(WordPattern&&) noexcept;
  ~WordPattern();

  /// Calls `each` on every match in valid UTF-8 and, with `keep_gaps`, on what lies between.
  void split(std::string_view text, bool keep_gaps, FunctionRef<void(std::string_view)> each);

 private:
  struct Handles;
  std::unique_ptr<Handles> handles_;
};

}  // namespace megatrain
