#pragma once

#include <array>
#include <span>
#include <string>
#include <vector>

#include "core/function_ref.hpp"
#include "core/range.hpp"

namespace megatrain {

/// A token that is found in the text before that is split into words.
struct AddedToken {
  std::string text{};
  int32_t id = -1;
  bool special = true;
  bool single_word = false;  ///< only where no letter, digit or '_' touches it
  bool lstrip = false;       ///< it takes the white space before it
  bool rstrip = false;
  bool normalized = false;  ///< it is looked for after the normalizer, not before
};

/// Finds added tokens, the leftmost and then the longest first.
class AddedTokenFinder {
 public:
  /// With `skip_special`, special tokens stay plain text.
  explicit AddedTokenFinder(std::vector<AddedToken> tokens = {}, bool skip_special = false);

  /// Appends the ids of the tokens in `text`, and in turn calls `plain` on what lies between them.
  void split(std::string_view text, std::vector<int32_t>& ids, FunctionRef<void(std::string_view)> plain) const;

 private:
  const AddedToken* longest_prefix(std::string_view text) const;

  std::vector<AddedToken> tokens_;  ///< sorted by text
  std::array<bool, 256> starts_token_{};
  bool skip_special_;
};

}  // namespace megatrain
