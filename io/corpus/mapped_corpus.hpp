#pragma once

#include <deque>
#include <mutex>
#include <vector>

#include "io/corpus/shard.hpp"

namespace megatrain {

/// What a corpus says of itself, apart from its ids.
struct CorpusLabels {
  std::string name, tokenizer{}, skipped{};
  /// The user's files, and the documents in each, if those are not the shards.
  std::vector<fs::path> inputs{};
  std::vector<int64_t> documents_per_input{};
};

/// Shards end to end. Each is mapped when it is first read, and no file stays open. It never calls HDF5.
class MappedCorpus final : public Corpus {
 public:
  static constexpr size_t most_mapped_shards = 4096;  // Linux allows a process 65,530 mappings

  MappedCorpus(std::vector<fs::path> paths, std::vector<ShardLayout> layouts, CorpusLabels labels);

  Range document(int64_t index) const override { return find_document(index, false); }
  Range verified_document(int64_t index) const override { return find_document(index, true); }
  void read(int64_t first, std::span<int32_t> ids) const override;
  int64_t in_hash_order(int64_t place) const override;
  std::string where(int64_t index) const override;

 private:
  struct Mapping;

  Range find_document(int64_t index, bool thorough) const;
  std::shared_ptr<const Mapping> mapping(size_t shard) const;

  std::vector<fs::path> paths_, inputs_;
  std::vector<ShardLayout> layouts_;
  std::vector<int64_t> first_documents_{0}, first_tokens_{0};  ///< [shards + 1]
  std::vector<int64_t> first_of_inputs_{0};                    ///< [inputs + 1], in documents

  mutable std::mutex mutex_;
  mutable std::vector<std::shared_ptr<const Mapping>> mappings_;
  mutable std::deque<size_t> mapped_;  ///< oldest first
};

}  // namespace megatrain
