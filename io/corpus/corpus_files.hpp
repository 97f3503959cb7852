#pragma once

#include <optional>
#include <span>
#include <vector>

#include "io/corpus/corpus.hpp"
#include "io/files.hpp"

// What a path names, by its contents. These read on the calling rank alone, and throw InputErrors.
namespace megatrain {

/// The files of one corpus, in order. An index pair is its .idx.
struct CorpusFiles {
  CorpusFormat format = CorpusFormat::text;
  std::vector<fs::path> paths;
};

/// Of one file, which for an index pair is its .idx.
CorpusFormat recognise(const fs::path& path);

/// Each name is a file, either file of an index pair or their prefix, or a glob. All must have one format.
CorpusFiles find_corpus(std::span<const fs::path> names);
/// The files of one name, of which it opens none.
std::vector<fs::path> expand_corpus_name(const fs::path& name);

/// What fairseq-preprocess leaves.
struct FairseqFolder {
  struct Side {
    fs::path dictionary;                       ///< or empty
    std::vector<fs::path> train, valid, test;  ///< each split's shards, in order; only `train` must exist
  };
  Side target;                 ///< the only side of a folder in one language
  std::optional<Side> source;  ///< of a language pair
};

/// Nothing, unless `path` is a folder with a training split.
std::optional<FairseqFolder> find_fairseq_folder(const fs::path& path);

}  // namespace megatrain
