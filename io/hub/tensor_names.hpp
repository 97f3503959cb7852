#pragma once

#include "core/model/model_config.hpp"
#include "core/model/parameters.hpp"

namespace megatrain {

constexpr std::string_view token_table = "embedding/tokens/weight";
constexpr std::string_view source_token_table = "encoder/embedding/tokens/weight";
constexpr std::string_view output_table = "head/output/weight";
constexpr std::string_view position_table = "embedding/positions/weight";
constexpr std::string_view type_table = "embedding/types/weight";

/// Where a parameter lies in one of Transformers' tensors. A vector is one row.
struct HubTensor {
  /// A tensor with several names is computed with under the first. If they are tied it is saved under the last.
  std::vector<std::string> names;
  std::vector<int64_t> shape;
  bool transposed = false;
  int64_t first_row = 0;  ///< below 0 where the tensor lacks rows that are never looked up
  int64_t first_column = 0;

  int64_t rows() const { return shape.size() == 2 ? shape[0] : 1; }
  int64_t cols() const { return shape.back(); }
  /// The tensor's part that holds a part of the parameter, and the reverse.
  Rectangle theirs(const Rectangle& ours) const;
  Rectangle ours(const Rectangle& theirs) const;
};

HubTensor hub_tensor(const ModelConfig& model, const Parameter& parameter);

/// The buffers, one a layer, from which Transformers takes the rotary frequencies of an ESM.
std::vector<std::string> frequency_buffers(const ModelConfig& model);

/// What a name is compared by: without the base model's prefix, and with weight and bias for gamma and beta.
std::string plain_name(Family family, std::string_view name);

/// Whether a plain name is that of a weight within a block, so that the model cannot do without it.
bool is_block_weight(Family family, std::string_view name);

}  // namespace megatrain
