#pragma once

#include <string>
#include <vector>

#include "core/range.hpp"

namespace megatrain {

/// What is done to text before it is split: NFC, or the steps of BERT's normalizer, or nothing.
struct Normalizer {
  bool compose = false;    ///< NFC
  bool clean = false;      ///< drop control characters, and make all white space ' '
  bool space_cjk = false;  ///< put spaces around ideographs
  bool strip_accents = false;
  bool lower_case = false;

  bool operator==(const Normalizer&) const = default;
  /// `text` is valid UTF-8. The result is `text` itself, or lies in `buffer`.
  std::string_view apply(std::string_view text, std::string& buffer) const;
};

}  // namespace megatrain
