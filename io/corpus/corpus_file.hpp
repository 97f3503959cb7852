#pragma once

#include <vector>

#include "io/corpus/shard.hpp"

// The HDF5 file of a prepared corpus. docs/corpora.md has its layout.
namespace megatrain {

struct CorpusHeader {
  ShardLayout layout{};
  int64_t format_version = 0;
  std::string tokenizer{};  ///< its description, or nothing
  std::string skipped{};
  std::vector<int64_t> documents_per_input{};
};

/// Whether an HDF5 file says that it is one. These two throw an InputError if the file is damaged.
bool is_corpus_file(const fs::path& path);
CorpusHeader read_corpus_header(const fs::path& path);

/// Makes a file to which ids can be written before their number is known, and gives the byte where they start.
int64_t begin_corpus_file(const fs::path& path, IdType type);
/// Adds the header, whose layout has that byte, and room for the offsets and hash order. It sets their places there,
/// and writes the first offset.
void surround_corpus_ids(const fs::path& path, CorpusHeader& header);
void write_corpus_fingerprint(const fs::path& path, uint64_t fingerprint);

}  // namespace megatrain
