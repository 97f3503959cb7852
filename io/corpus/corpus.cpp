#include "io/corpus/corpus.hpp"

#include <array>

namespace megatrain {

std::string_view name_of(CorpusFormat format) {
  constexpr std::array names{"fasta", "text", "jsonl", "tfrecord", "megatrain corpus", "megatron", "fairseq", "llm.c"};
  return names.at(static_cast<size_t>(format));
}

int64_t Corpus::document_at(int64_t offset) const {
  Range candidates{0, size()};
  while (candidates.count > 1) {
    const Range later = candidates.part(1, 2);
    candidates = document(later.first).first <= offset ? later : candidates.part(0, 2);
  }
  return candidates.first;
}

}  // namespace megatrain
