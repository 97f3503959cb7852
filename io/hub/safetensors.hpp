#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "core/tensor.hpp"

// A safetensors file is the length of a header in 8 bytes, that JSON header, and the tensors' row-major elements.
namespace megatrain {

/// The most for a header, an index or a config. It is enough for 100,000 tensors.
constexpr int64_t most_hub_json_bytes = 16 << 20;

struct StoredTensor {
  std::string name;
  std::string type;  ///< as the header spells it
  std::vector<int64_t> shape;
  Range bytes{};  ///< in the file

  /// fp32, fp16 or bf16. Nothing for any other type.
  std::optional<DType> dtype() const;
};

std::string_view safetensors_type(DType dtype);

/// The bytes before the first element, from a file's first 8 or more. These two throw an InputError that names `file`.
int64_t safetensors_header_bytes(std::span<const std::byte> start, int64_t file_bytes, std::string_view file);
/// From at least that many bytes. The tensors come in the file's order, and fill the rest of it exactly.
std::vector<StoredTensor> parse_safetensors_header(std::span<const std::byte> start, int64_t file_bytes,
                                                   std::string_view file);

/// Sets where each tensor lies, in the order given, and returns the bytes that come before the first.
std::string lay_out_safetensors(std::span<StoredTensor> tensors);

}  // namespace megatrain
