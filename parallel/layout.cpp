#include "parallel/layout.hpp"

#include <fmt/format.h>

#include "core/model/model_config.hpp"

namespace megatrain {

std::string tensor_fault(const ModelConfig& model, int64_t tensor) {
  if (model.heads % tensor != 0) return fmt::format("does not divide the {} attention heads", model.heads);
  if (model.kv_heads % tensor != 0) return fmt::format("does not divide the {} key and value heads", model.kv_heads);
  return tensor > model.ffn ? fmt::format("is more than model.ffn = {}", model.ffn) : "";
}

}  // namespace megatrain
