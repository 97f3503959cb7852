#pragma once

#include <array>

#include "io/corpus/corpus_file.hpp"
#include "io/corpus/parse/syntax.hpp"
#include "parallel/mpi/group.hpp"

namespace megatrain {

/// The counts of some documents.
struct CorpusTally {
  int64_t documents = 0, tokens = 0, longest = 0, max_id = 0;
  Skipped skipped;
  std::array<int64_t, 33> lengths{};  ///< [bits]: the documents whose length has so many

  void add(const CorpusTally& more);
  void add_up(const Group& group);
};

/// Consecutive documents, as they are stored.
struct DocumentBatch {
  struct Entry {
    int64_t length;
    uint64_t hash;  ///< of the stored ids
  };

  void add(std::span<const int32_t> document, IdType type);
  void clear();

  std::vector<std::byte> ids;
  std::vector<Entry> entries;
  CorpusTally tally;
};

/// Each rank gives its documents as a stream, and the file has rank 0's first. Until their numbers are known they wait
/// beside it in files without names.
class CorpusWriter {
 public:
  CorpusWriter(fs::path path, IdType type) : path_(std::move(path)), type_(type) {}

  void append(const DocumentBatch& batch);
  const CorpusTally& tally() const { return tally_; }
  /// All ranks call it, with the whole corpus's header. The file appears only if it succeeds.
  void finish(const Group& group, CorpusHeader header);

 private:
  void copy_to(const Descriptor& file, const ShardLayout& layout, int64_t first_document, int64_t first_token) const;

  fs::path path_;
  IdType type_;
  CorpusTally tally_;
  std::unique_ptr<Descriptor> ids_, entries_;
};

}  // namespace megatrain
