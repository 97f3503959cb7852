#pragma once

#include "io/tokenizer/tokenizer.hpp"

namespace megatrain {

/// How text reaches one of a model's token tables.
struct Vocabulary {
  SharedTokenizer tokenizer;  ///< or null
  int64_t rows = 0;
  Frame frame;
  int64_t context = 0;  ///< the most tokens in one pass

  int64_t frame_size() const { return std::ssize(frame.before) + std::ssize(frame.after); }
  /// The most tokens of a text in one pass.
  int64_t room() const { return context - frame_size(); }
  /// A text of `tokens` goes through the model in this many equal parts.
  int64_t pieces(int64_t tokens) const { return std::max<int64_t>(ceil_div(tokens, room()), 1); }

  std::vector<int32_t> framed(std::span<const int32_t> ids, Range part) const {
    std::vector<int32_t> all = frame.before;
    all.insert(all.end(), ids.begin() + part.first, ids.begin() + part.end());
    all.insert(all.end(), frame.after.begin(), frame.after.end());
    return all;
  }
};

}  // namespace megatrain
