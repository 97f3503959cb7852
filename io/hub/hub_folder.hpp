#pragma once

#include <map>

#include "core/inference/passing_weights.hpp"
#include "io/hub/tensor_names.hpp"
#include "io/hub/weight_files.hpp"

namespace megatrain {

/// The model in a Hugging Face folder: config.json, and the tensor that holds each parameter.
class HubFolder {
 public:
  /// All ranks call it and throw the same errors, and only rank 0 opens files.
  HubFolder(const Group& group, const fs::path& folder);

  /// Its tables are tied only where the stored values allow.
  const Preset& model() const { return model_; }
  /// False for a masked model without any of its `head/` parameters.
  bool has_head() const { return has_head_; }
  /// Whether config.json's ids were chosen in place of the tokenizer's.
  bool has_own_special_ids() const { return has_own_special_ids_; }
  /// The tensors that the model does not use, with * for a layer's number.
  const std::vector<std::string>& skipped() const { return skipped_; }

  /// A rectangle of a parameter, row by row. Any rank may call it alone.
  void read(const Parameter& parameter, const Rectangle& box, const Tensor& host) const;
  /// As WeightSource::lend, from the mapped file.
  WeightSource::Loan lend(std::span<const Slice> slices, const Tensor& shape) const;

 private:
  struct Place {
    HubTensor layout;
    FolderTensor stored;
  };

  Preset model_;
  std::map<std::string, Place, std::less<>> places_;
  bool has_head_ = true, has_own_special_ids_ = false;
  std::vector<std::string> skipped_;
};

}  // namespace megatrain
