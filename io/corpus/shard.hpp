#pragma once

#include <optional>

#include "io/corpus/corpus.hpp"
#include "io/files.hpp"

namespace megatrain {

struct IdType {
  int64_t bytes = 4;
  bool is_signed = true;
};

/// Where the ids and tables of one file, or index pair, lie. It is plain data, so one rank can read it for all.
/// The ids are a run of sequences, and a document is a run of those. `_at` is a byte, or -1 if there is no such table.
struct ShardLayout {
  CorpusFacts facts{};
  IdType type{};
  int64_t bias = 0;  ///< what each stored id is too large by
  int64_t ids_at = 0;
  int64_t sequences = 0;
  int64_t starts_at = -1, start_unit = 1;     ///< int64 [sequences], in which a token counts as `start_unit`
  int64_t lengths_at = -1, length_bytes = 0;  ///< [sequences], which must agree with the starts
  int64_t documents_at = -1;               ///< int64 [documents + 1]: first sequences. Without it each is a document.
  int64_t order_at = -1;                   ///< int64 [documents]
  int64_t index_bytes = 0, ids_bytes = 0;  ///< the files' sizes; the first is 0 if the tables lie with the ids
};

/// Reads a shard from its bytes, and checks each entry as it is used.
class ShardView {
 public:
  ShardView(const fs::path& path, const ShardLayout& layout, std::string_view tables, std::string_view ids)
      : path_(path), layout_(layout), tables_(tables), ids_(ids) {}

  /// Of a document of many sequences it checks the first and the last, or with `thorough` all.
  Range document(int64_t index, bool thorough = false) const;
  /// An id that int32 cannot hold becomes its nearest value.
  void read(int64_t first, std::span<int32_t> ids) const;
  int64_t in_hash_order(int64_t place) const;

 private:
  int64_t start_of(int64_t sequence, int64_t document) const;
  void check_length(int64_t sequence, int64_t document) const;
  [[noreturn]] void throw_damaged(int64_t document) const;

  const fs::path& path_;
  const ShardLayout& layout_;
  std::string_view tables_, ids_;
};

/// The file with the ids, given the one with the tables.
fs::path ids_path(const fs::path& path, const ShardLayout& layout);

/// Of an index pair or an llm.c shard. It checks what can be checked without reading the tables.
ShardLayout read_token_file_layout(const fs::path& path, CorpusFormat format);

/// A hash of the length and of evenly spaced pieces, which are all of a short text.
uint64_t hash_samples(std::string_view bytes, uint64_t seed);

}  // namespace megatrain
