#pragma once

#include <map>
#include <optional>

#include "io/hdf5.hpp"

namespace megatrain {

/// What `embed` writes. All ranks create and commit it together, and in between each writes its own rows.
class EmbeddingFile : Immovable {
 public:
  struct Contents {
    int64_t sequences = 0, name_bytes = 0;
    int64_t rows = 0, width = 0;  ///< of /embeddings
    std::string model, pool;
    int64_t layer = 0;
    bool special_tokens = false;
  };

  /// Throws an InputError unless `path` is new or holds earlier embeddings, in a folder that can be written.
  static void require_writable(const Group& group, const fs::path& path);

  EmbeddingFile(const Group& group, const fs::path& path, const Contents& contents);

  void write_names(int64_t first, std::span<const std::string_view> names);
  void write_embeddings(int64_t first_row, std::span<const float> values);
  void write_offsets(int64_t first, std::span<const int64_t> offsets);
  void commit();

 private:
  void write(const char* dataset, hid_t type, Range rows, const void* values);

  const Group& group_;
  fs::path path_;
  Contents contents_;
  std::optional<PendingFile> pending_;
  std::optional<hdf5::Id> file_;
  std::map<std::string_view, hdf5::Id> datasets_;
};

}  // namespace megatrain
