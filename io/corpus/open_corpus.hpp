#pragma once

#include "io/corpus/corpus_files.hpp"
#include "io/corpus/text_options.hpp"
#include "io/tokenizer/tokenizer.hpp"
#include "parallel/mpi/group.hpp"

// All ranks of the group call these, and all get the result or the error.
namespace megatrain {

struct CorpusOptions {
  SharedTokenizer tokenizer{};  ///< text needs one; a prepared corpus that was made with another is refused
  TextOptions text{};
  fs::path cache{};
  std::optional<int64_t> most_converted_bytes{};  ///< larger files that are not yet in the cache give NotConverted
};

class NotConverted : public InputError {
 public:
  using InputError::InputError;
};

/// What can be said before a tokenizer is chosen.
struct CorpusPreview {
  CorpusFormat format = CorpusFormat::text;
  std::string tokenizer;  ///< the description that a prepared corpus carries, or nothing
};

CorpusFiles find_corpus(const Group& group, std::span<const fs::path> names);
CorpusPreview preview_corpus(const Group& group, std::span<const fs::path> names);

/// Opens what find_corpus finds as one corpus. What needs converting is converted into the cache, unless it is there,
/// on the threads of a live `Threads`. Meanwhile `progress` gets the fraction done.
std::unique_ptr<Corpus> open_corpus(const Group& group, std::span<const fs::path> names, const CorpusOptions& options,
                                    FunctionRef<void(double)> progress);

/// Throws an InputError unless the two sides of a pair have the same number of documents.
void require_aligned(const Corpus& source, const Corpus& target);

}  // namespace megatrain
