#include "io/tokenizer/bytes.hpp"

#include "io/tokenizer/byte_symbols.hpp"
#include "io/tokenizer/hub_files.hpp"

namespace megatrain {
namespace {

class ByteEncoder final : public TextEncoder {
  void encode(std::string_view text, std::vector<int32_t>& ids) override {
    const auto* bytes = reinterpret_cast<const uint8_t*>(text.data());
    ids.insert(ids.end(), bytes, bytes + text.size());
  }
};

}  // namespace

Bytes::Bytes() : Tokenizer(TokenizerKind::bytes, "bytes") {
  for (int byte = 0; byte < 256; ++byte) add(byte_symbol(byte), false);
  special_.end = add("<|endoftext|>", true);
  special_.mask = add("<|mask|>", true);
  special_.pad = add("<|pad|>", true);
  special_.begin = add("<|beginoftext|>", true);
}

std::unique_ptr<TextEncoder> Bytes::encoder() const { return std::make_unique<ByteEncoder>(); }

std::string Bytes::join(std::span<const int32_t> ids) const {
  std::string text;
  for (const int32_t id : ids) text += id < 256 ? std::string{static_cast<char>(id)} : tokens_[id];
  return text;
}

void Bytes::save(const fs::path& folder, const Frame& frame) const {
  constexpr std::string_view byte_level =
      R"({"type": "ByteLevel", "add_prefix_space": false, "trim_offsets": false, "use_regex": false})";
  write_hub_files(folder, *this, frame,
                  {.steps = fmt::format(R"({{"pre_tokenizer": {0}, "decoder": {0},
                                            "model": {{"type": "BPE", "merges": []}}}})",
                                        byte_level),
                   .model_tokens = size(),
                   .added = {},
                   .config = R"({"split_special_tokens": true})"});
}

}  // namespace megatrain
