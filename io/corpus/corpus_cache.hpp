#pragma once

#include <memory>

#include "io/corpus/corpus.hpp"
#include "io/tokenizer/alphabet.hpp"
#include "parallel/mpi/group.hpp"

namespace megatrain {

struct OpenCorpus {
  std::unique_ptr<Corpus> corpus;
  std::string skipped;  ///< what the conversion passed over; on rank 0 only
};

/// Opens a converted corpus, or a FASTA file through its conversion in `cache`. Rank 0 makes that if it is missing,
/// damaged or older than the file, and calls `progress` with the fraction done.
OpenCorpus open_corpus(const Group& group, const fs::path& input, const Alphabet& alphabet, const fs::path& cache,
                       FunctionRef<void(double)> progress);

}  // namespace megatrain
