#pragma once

#include <span>
#include <string>
#include <vector>

#include "io/files.hpp"

// The HDF5 file of a converted corpus. docs/data.md has its layout.
namespace megatrain {

/// What is needed to map a corpus without HDF5. It is plain data, so one rank can read it for all.
struct CorpusLayout {
  int64_t documents = 0;
  int64_t tokens = 0;
  int64_t longest = 0;
  uint64_t fingerprint = 0;                             ///< of the documents and their order
  int64_t tokens_at = 0, offsets_at = 0, order_at = 0;  ///< bytes from the start of the file
};

struct CorpusHeader {
  CorpusLayout layout;
  int64_t format_version = 0;
  int64_t max_id = 0;
  std::string tokenizer;  ///< Alphabet::description
  std::string source;     ///< the state of the file that it was converted from
  std::string skipped;
};

bool is_corpus_file(const fs::path& path);
/// Throws an hdf5::Error if the file is damaged.
CorpusHeader read_corpus_header(const fs::path& path);

/// Takes documents as a stream. The file appears only when `finish` succeeds.
class CorpusWriter {
 public:
  explicit CorpusWriter(const fs::path& path);

  void add(std::span<const uint8_t> ids);
  void finish(const std::string& tokenizer, const std::string& source, const std::string& skipped);

 private:
  PendingFile file_;
  PendingFile spill_;  ///< the tokens, until their number is known
  OutputFile spill_output_;
  std::vector<int64_t> offsets_{0};
  std::vector<uint64_t> hashes_;
  int64_t longest_ = 0;
  uint8_t max_id_ = 0;
};

}  // namespace megatrain
