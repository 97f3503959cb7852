#pragma once

#include "io/tokenizer/tokenizer.hpp"

namespace megatrain {

/// The special tokens that training puts around a document that has none. They are the tokenizer's own, if there is
/// one, and always close with an end token where one is known.
inline Frame training_frame(Objective objective, const SpecialIds& special, const Tokenizer* tokenizer) {
  Frame frame = tokenizer != nullptr ? tokenizer->frame() : Frame{};
  if (objective == Objective::masked && frame.before.empty() && special.begin >= 0 && special.begin != special.end)
    frame.before = {static_cast<int32_t>(special.begin)};
  if ((frame.after.empty() || objective == Objective::causal) && special.end >= 0)
    frame.after = {static_cast<int32_t>(special.end)};
  return frame;
}

}  // namespace megatrain
