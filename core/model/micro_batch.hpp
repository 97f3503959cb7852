#pragma once

#include <span>
#include <string>
#include <vector>

#include "core/backend/memory.hpp"
#include "core/kernels/layer_kernels.hpp"
#include "core/model/model_config.hpp"
#include "core/model/sample.hpp"

namespace megatrain {

/// Which of a sample's sequences a layer works on. Only a seq2seq model's encoder has the source.
enum class Side : uint8_t { source, input };

/// What the names of that side's parameters begin with.
inline std::string prefix_of(Side side) { return side == Side::source ? "encoder/" : ""; }

/// Rows of which tensor ranks each own an equal range.
struct SharedRows {
  RowCoordinates all, own;
};

/// Sequences laid end to end, then a few filler rows that embed as zero and get no gradient.
struct PackedTokens {
  std::span<const Segment> segments;
  Tensor segment_starts;  ///< int32 [segments + 1]
  SharedRows rows;
  Tensor ids;             ///< int32 [all rows]; negative for filler
  Tensor positions;       ///< int32 [all rows], which restart at each segment
  Tensor scales;          ///< fp32 [all rows]: the factor on the token's embedding
  RowGroups by_id;        ///< all rows, by their row of this rank's slice of the token table
  RowGroups by_position;  ///< own rows
};

struct MicroBatch {
  PackedTokens source, input;
  std::span<const Segment> cross_segments;  ///< the input's rows with the source's keys

  /// The input's rows with a label, and filler. Nothing after the last attention needs the others.
  SharedRows targets;
  Tensor labels;         ///< int32 [all targets]
  Tensor target_rows;    ///< int32 [own targets]: each one's own row, or -1
  Tensor target_of_row;  ///< int32 [own rows]: the reverse

  const PackedTokens& tokens(Side side) const { return side == Side::source ? source : input; }
};

/// Samples that, each alone in a micro-batch, bound the memory of all micro-batches of `most_tokens`.
std::vector<Sample> largest_samples(const ModelConfig& model, int64_t most_tokens, int tensor_size);

/// A micro-batch in staging memory, ready to go to the back end in one copy.
class StagedBatch {
 public:
  StagedBatch(Backend& backend, const ModelConfig& model, int64_t most_tokens, int tensor_rank, int tensor_size);

  /// `samples` hold at most `most_tokens`, sources included. There may be none.
  void pack(std::span<const Sample* const> samples);
  /// The batch where it lies, of use for its shapes.
  const MicroBatch& shapes() const { return batch_; }
  /// This object must stay unchanged while the result is in use.
  MicroBatch upload(Stream& stream, Arena& arena) const;

 private:
  template <class T>
  std::span<T> add(Tensor& field, DType dtype, int64_t count);
  SharedRows add_rows(int64_t own_count);
  void pack_segments(std::span<const Sample* const> samples, Side side);
  void pack_tokens(std::span<const Sample* const> samples, Side side);
  void pack_targets(std::span<const Sample* const> samples);
  RowGroups group_rows(std::span<const int32_t> keys, Range wanted, int64_t unwanted);

  PackedTokens& tokens(Side side) { return side == Side::source ? batch_.source : batch_.input; }
  std::vector<Segment>& segments(Side side) { return side == Side::source ? source_segments_ : input_segments_; }

  const ModelConfig* model_;
  int tensor_rank_, tensor_size_;
  Buffer memory_;
  Arena arena_;
  MicroBatch batch_;  ///< points into `memory_`
  std::vector<Segment> source_segments_, input_segments_, cross_segments_;
  std::vector<int32_t> labels_;                      ///< of all rows
  std::vector<std::pair<int32_t, int32_t>> sorted_;  ///< (key, row)
};

}  // namespace megatrain
