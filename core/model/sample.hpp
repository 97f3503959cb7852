#pragma once

#include <vector>

#include "core/range.hpp"

namespace megatrain {

constexpr int32_t no_label = -100;

/// A sample's size, which is all that dealing it to a rank needs.
struct SampleLengths {
  int32_t input = 0;
  int32_t source = 0;

  int64_t tokens() const { return int64_t{input} + source; }
};

struct Sample {
  int64_t number = 0;               ///< its place in the run, which keys its dropout
  std::vector<int32_t> input{};     ///< seq2seq: the decoder's
  std::vector<int32_t> labels{};    ///< the target at each position of `input`, or `no_label`
  std::vector<int32_t> source{};    ///< seq2seq: the encoder's input
  std::vector<int32_t> segments{};  ///< the lengths of the parts of `input` that do not see each other; empty for one
  int first_position = 0;           ///< of `input`, where it continues what an AttentionMemory holds

  SampleLengths lengths() const { return {static_cast<int32_t>(input.size()), static_cast<int32_t>(source.size())}; }
  int64_t targets() const { return std::ssize(labels) - std::ranges::count(labels, no_label); }
};

}  // namespace megatrain
