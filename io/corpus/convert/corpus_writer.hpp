#pragma once

#include <array>
#include <optional>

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

/// Each rank gives its documents as a stream, and the file has rank 0's first, so their ids go straight to it. The rest
/// wait beside it, in files without names, until their places are known.
class CorpusWriter {
 public:
  CorpusWriter(const Group& group, fs::path path, IdType type);

  void append(const DocumentBatch& batch);
  const CorpusTally& tally() const { return tally_; }
  /// All ranks call it, with the whole corpus's header. The file appears only if it succeeds.
  void finish(CorpusHeader header);

 private:
  void on_root(FunctionRef<void()> work) const;
  void copy_ids(const Descriptor& file, int64_t at) const;
  void copy_entries(const Descriptor& file, const ShardLayout& layout, int64_t first_document,
                    int64_t first_token) const;

  const Group& group_;
  fs::path path_;
  IdType type_;
  std::optional<PendingFile> pending_;  ///< on rank 0
  int64_t ids_at_ = 0;                  ///< in `ids_`
  CorpusTally tally_;
  std::unique_ptr<Descriptor> ids_, entries_;
};

}  // namespace megatrain
