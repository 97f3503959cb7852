#pragma once

#include "io/corpus/convert/corpus_writer.hpp"
#include "io/corpus/corpus_files.hpp"
#include "io/tokenizer/tokenizer.hpp"

namespace megatrain {

/// Throws an InputError if text has no tokenizer.
Syntax syntax_for(const CorpusFiles& files, const Tokenizer* tokenizer, const TextOptions& text);

/// Writes a prepared corpus, on every rank of the group and every thread of a live `Threads`. The file, or the error,
/// is the same on any number of them. Rank 0's `progress` gets the fraction done. Gives the whole corpus's counts.
CorpusTally convert_corpus(const Group& group, std::span<const fs::path> inputs, const Syntax& syntax,
                           const Tokenizer* tokenizer, const fs::path& output, FunctionRef<void(double)> progress);

}  // namespace megatrain
