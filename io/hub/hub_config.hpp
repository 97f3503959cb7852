#pragma once

#include <string>

#include "core/model/model_config.hpp"
#include "core/tensor.hpp"

// config.json, as Transformers reads it.
namespace megatrain {

/// A preset of the model's family, with the file's values in place of its own. One InputError, which names `file`,
/// lists every setting that is wrong or that would be computed differently here.
Preset read_hub_config(std::string_view text, std::string_view file);
/// Whether a file that `read_hub_config` accepts has the mark below.
bool has_own_special_ids(std::string_view text);

/// A model with the same logits, in the form that Transformers has: with a token-type table, and with any sinusoids and
/// embedding scale moved into its weights. Throws an InputError that names `origin` and the keys if there is none.
ModelConfig transformers_form(const ModelConfig& model, std::string_view origin);

/// These two take that form. `own_special_ids` marks the file, so that its ids will count before its tokenizer's.
std::string write_hub_config(const ModelConfig& model, DType dtype, bool own_special_ids = false);
std::string write_generation_config(const ModelConfig& model);

}  // namespace megatrain
