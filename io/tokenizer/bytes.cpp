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
  const nlohmann::json step = {
      {"type", "ByteLevel"}, {"add_prefix_space", false}, {"trim_offsets", false}, {"use_regex", false}};
  const nlohmann::json model = {{"type", "BPE"}, {"merges", nlohmann::json::array()}};
  HubFiles files(*this, size(), {{"pre_tokenizer", step}, {"decoder", step}, {"model", model}});
  files.file["post_processor"] = template_of(frame, tokens_);
  files.config["split_special_tokens"] = true;
  files.write(folder);
}

}  // namespace megatrain
