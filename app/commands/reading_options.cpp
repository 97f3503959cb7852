#include "app/commands/reading_options.hpp"

namespace megatrain {

TextOptions ReadingOptions::text(bool aligned) const {
  return {documents == "file"   ? DocumentUnit::file
          : documents == "line" ? DocumentUnit::line
                                : DocumentUnit::paragraph,
          field, aligned};
}

SharedTokenizer ReadingOptions::load_tokenizer_for(const Group& world, CorpusFormat format) const {
  if (!tokenizer.empty()) return load_tokenizer(world, {tokenizer, merges});
  if (!merges.empty()) throw InputError("--merges needs its vocabulary: --tokenizer vocab.json.");
  return format == CorpusFormat::fasta ? load_tokenizer(world, {"esm"}) : nullptr;
}

}  // namespace megatrain
