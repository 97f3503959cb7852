#pragma once

#include <string_view>

#include "core/tensor.hpp"

namespace megatrain {

constexpr std::string_view name_of(DType precision) {
  return precision == DType::bf16 ? "bf16" : precision == DType::fp16 ? "fp16" : "fp32";
}

/// Any other name gives fp32.
constexpr DType precision_named(std::string_view name) {
  return name == name_of(DType::bf16) ? DType::bf16 : name == name_of(DType::fp16) ? DType::fp16 : DType::fp32;
}

}  // namespace megatrain
