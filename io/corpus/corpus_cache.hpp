#pragma once

#include "io/corpus/open_corpus.hpp"

namespace megatrain {

/// The prepared corpus of `files` in the cache, which is made if it is missing or damaged. Its name tells the inputs'
/// states and every setting, so jobs that make it at once write the same bytes, and none changes under another.
fs::path cached_corpus(const Group& group, const CorpusFiles& files, const CorpusOptions& options,
                       FunctionRef<void(double)> progress);

}  // namespace megatrain
