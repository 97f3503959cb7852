#pragma once

#include "io/tokenizer/tokenizer.hpp"

namespace megatrain {

/// Ids 0 to 255 are the bytes, UTF-8 or not. Then come the end of a document, mask, pad and begin.
class Bytes final : public Tokenizer {
 public:
  Bytes();

  std::unique_ptr<TextEncoder> encoder() const override;
  std::string description() const override { return R"({"kind": "bytes"})"; }
  void save(const fs::path& folder, const Frame& frame) const override;

 private:
  std::string join(std::span<const int32_t> ids) const override;
};

}  // namespace megatrain
