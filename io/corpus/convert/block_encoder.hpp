#pragma once

#include "io/corpus/convert/block_reader.hpp"
#include "io/tokenizer/tokenizer.hpp"

namespace megatrain {

/// Turns blocks into documents of ids, on one thread.
class BlockEncoder {
 public:
  /// Text needs a tokenizer. TFRecords are checked against one if they have it.
  BlockEncoder(const Syntax& syntax, const Tokenizer* tokenizer)
      : syntax_(syntax), tokenizer_(tokenizer), encoder_(is_text(syntax.format) ? tokenizer->encoder() : nullptr) {}

  /// Throws a BadRecord with an offset within the block.
  void encode(const FileBlock& block, Skipped& skipped, FunctionRef<void(std::span<const int32_t>)> take);

 private:
  const Syntax& syntax_;
  const Tokenizer* tokenizer_;
  std::unique_ptr<TextEncoder> encoder_;
  std::vector<int32_t> ids_;
};

}  // namespace megatrain
