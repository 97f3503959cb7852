#pragma once

#include "core/range.hpp"

namespace megatrain {

enum class SampleUnit : uint8_t { by_format, documents, windows };

struct SamplerConfig {
  int64_t seq_len = 0;  ///< the most inputs, special tokens included; seq2seq: of each side
  SampleUnit unit = SampleUnit::by_format;
  bool isolate_documents = true;
  bool shuffle = true;
  double mask_rate = 0;
  bool document_ends = true;  ///< otherwise there is no label where the input is the end token
};

}  // namespace megatrain
