#include "io/corpus/convert/block_encoder.hpp"

#include "io/corpus/parse/text.hpp"
#include "io/corpus/parse/tfrecord.hpp"

namespace megatrain {

void BlockEncoder::encode(const FileBlock& block, Skipped& skipped, FunctionRef<void(std::span<const int32_t>)> take) {
  if (syntax_.format == CorpusFormat::tfrecord) {
    return parse_tfrecords(block.bytes, [&](int64_t offset, std::span<const int32_t> ids) {
      const int32_t most = tokenizer_ == nullptr || ids.empty() ? -1 : std::ranges::max(ids);
      if (most >= 0 && most >= tokenizer_->size())
        throw BadRecord(offset, "id {} is past the vocabulary of {}. Give the tokenizer that made it.", most,
                        tokenizer_->title());
      take(ids);
    });
  }
  parse_text(block.bytes, block.offset == 0, syntax_, skipped, [&](const Record& record) {
    ids_.clear();
    try {
      encoder_->encode(record.text, ids_);
    } catch (const InvalidText& error) {
      throw BadRecord(record.offset, "{}", error.what());
    }
    if (!ids_.empty() || syntax_.text.aligned) return take(ids_);
    ++skipped.empty_records;
  });
}

}  // namespace megatrain
