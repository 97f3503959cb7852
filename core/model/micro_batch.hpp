#pragma once

#include <span>
#include <vector>

#include "core/backend/memory.hpp"
#include "core/kernels/layer_kernels.hpp"
#include "core/model/model_config.hpp"
#include "core/model/sample.hpp"

namespace megatrain {

/// Sequences laid end to end, then a few filler rows that embed as zero and get no gradient.
/// Tensor ranks each take an equal range of the rows; all but the segments describes this rank's range.
struct MicroBatch {
  std::span<const Segment> segments;
  Tensor segment_starts;  ///< int32 [segments + 1]
  Tensor all_positions;   ///< int32 [the whole group's rows]

  RowCoordinates tokens;
  Tensor ids;     ///< int32 [rows]; negative for filler
  Tensor scales;  ///< fp32 [rows]: token dropout's factor
  RowGroups by_id, by_position;

  /// The rows with a label, and filler. Nothing after the last attention needs the others.
  RowCoordinates targets;
  Tensor labels;         ///< int32 [targets]
  Tensor target_rows;    ///< int32 [targets]: each one's row, or -1
  Tensor target_of_row;  ///< int32 [rows]: the reverse
};

/// A micro-batch in staging memory, ready to go to the back end in one copy.
class StagedBatch {
 public:
  StagedBatch(Backend& backend, const ModelConfig& model, int64_t most_tokens, int tensor_rank, int tensor_size);

  /// `samples` come longest first and hold at most `most_tokens`.
  void pack(std::span<const Sample* const> samples);
  /// This object must stay unchanged while the result is in use.
  MicroBatch upload(Stream& stream, Arena& arena) const;

 private:
  template <class T>
  std::span<T> add(Tensor& field, DType dtype, int64_t count);
  void pack_tokens(std::span<const Sample* const> samples, int64_t rows);
  void pack_targets(int64_t rows);
  RowGroups group_rows(std::span<const int32_t> keys);

  const ModelConfig* model_;
  int tensor_rank_, tensor_size_;
  Buffer memory_;
  Arena arena_;
  MicroBatch batch_;  ///< points into `memory_`
  std::vector<Segment> segments_;
  std::vector<int32_t> labels_;  ///< of the whole group's rows
  std::vector<int32_t> counts_;
};

}  // namespace megatrain
