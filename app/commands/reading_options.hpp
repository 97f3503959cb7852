#pragma once

#include "io/corpus/corpus.hpp"
#include "io/corpus/text_options.hpp"
#include "io/tokenizer/tokenizer.hpp"

namespace megatrain {

/// The command line's counterparts of data.tokenizer, data.documents and data.field.
struct ReadingOptions {
  std::string tokenizer, merges;
  std::string documents = "paragraph";
  std::string field = "text";

  TextOptions text(bool aligned = false) const;
  /// If none is given it is esm for FASTA, and otherwise null.
  SharedTokenizer load_tokenizer_for(const Group& world, CorpusFormat format) const;
  bool operator==(const ReadingOptions&) const = default;
};

}  // namespace megatrain
