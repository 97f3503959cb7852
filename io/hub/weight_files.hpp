#pragma once

#include <memory>

#include "core/model/parameters.hpp"
#include "io/files.hpp"
#include "io/hub/safetensors.hpp"
#include "parallel/mpi/group.hpp"

namespace megatrain {

constexpr std::string_view single_weight_file = "model.safetensors";
constexpr std::string_view weight_index_file = "model.safetensors.index.json";
/// The most that is read or written at once.
constexpr int64_t most_piece_elements = 1 << 22;

/// A tensor in one of a folder's safetensors files.
struct FolderTensor : StoredTensor {
  fs::path file;

  /// A rectangle of an fp32, fp16 or bf16 matrix or vector, row by row or else column by column.
  void read(const Rectangle& box, bool transpose, const Tensor& host) const;
  std::vector<float> read(const Rectangle& box) const;
  /// The elements from `first` on, where they lie. That many `readable` bytes may reach past the file's end.
  std::shared_ptr<const std::byte> map(int64_t first, int64_t readable = 0) const;
};

/// The tensors of a folder's one file, or of all that its index names. Rank 0 reads the headers for all.
std::vector<FolderTensor> list_weights(const Group& group, const fs::path& folder);

}  // namespace megatrain
