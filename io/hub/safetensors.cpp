#include "io/hub/safetensors.hpp"

#include <fmt/ranges.h>

#include <array>
#include <bit>
#include <cstring>

#include "core/error.hpp"
#include "io/json.hpp"

namespace megatrain {
namespace {

using nlohmann::json;
static_assert(std::endian::native == std::endian::little, "safetensors files are read and written as they lie");

constexpr int64_t length_bytes = 8;
constexpr int64_t most_count = int64_t{1} << 56;

std::string_view as_text(std::span<const std::byte> bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

/// Of a type that has a `dtype`. Past `most_count` it is only known to be that large.
int64_t bytes_of(const StoredTensor& tensor) {
  int64_t bytes = size_of(tensor.dtype().value_or(DType::byte));
  for (const int64_t size : tensor.shape) bytes = size > 0 && bytes > most_count / size ? most_count + 1 : bytes * size;
  return bytes;
}

bool is_list_of_counts(const json& value) {
  return value.is_array() && std::all_of(value.begin(), value.end(), [](const json& count) {
           return count.is_number_unsigned() && count.get<uint64_t>() <= uint64_t{most_count};
         });
}

StoredTensor parse_entry(const std::string& name, json& entry, int64_t data_start, std::string_view file) {
  if (!entry.is_object() || !entry["dtype"].is_string() || !is_list_of_counts(entry["shape"]) ||
      !is_list_of_counts(entry["data_offsets"]) || entry["data_offsets"].size() != 2 ||
      entry["data_offsets"][0] > entry["data_offsets"][1]) {
    throw InputError("{}: the header is damaged: {} is {}, and needs a dtype, a shape and two data_offsets.", file,
                     brief(name), brief(entry));
  }
  const auto [first, end] = entry["data_offsets"].get<std::array<int64_t, 2>>();
  StoredTensor tensor{name, entry["dtype"].get<std::string>(), entry["shape"].get<std::vector<int64_t>>(),
                      Range{data_start + first, end - first}};
  if (tensor.dtype() && bytes_of(tensor) != tensor.bytes.count) {
    throw InputError("{}: the header is damaged: {} is {} of shape {}, which does not take {} bytes.", file,
                     brief(name), tensor.type, brief(entry["shape"]), tensor.bytes.count);
  }
  return tensor;
}

}  // namespace

std::string_view safetensors_type(DType dtype) {
  return dtype == DType::fp16 ? "F16" : dtype == DType::bf16 ? "BF16" : "F32";
}

std::optional<DType> StoredTensor::dtype() const {
  for (const DType known : {DType::fp32, DType::fp16, DType::bf16}) {
    if (type == safetensors_type(known)) return known;
  }
  return std::nullopt;
}

int64_t safetensors_header_bytes(std::span<const std::byte> start, int64_t file_bytes, std::string_view file) {
  if (as_text(start).starts_with("version "))
    throw InputError("{}: is a Git LFS pointer, not the weights. Fetch them with git lfs pull.", file);
  uint64_t length = 0;
  if (std::ssize(start) >= length_bytes) std::memcpy(&length, start.data(), length_bytes);
  if (length > uint64_t{most_hub_json_bytes}) {
    throw InputError("{}: is not a safetensors file, or its header of {} bytes is over the limit of {}.", file,
                     fmt::group_digits(length), fmt::group_digits(most_hub_json_bytes));
  }
  const int64_t bytes = length_bytes + static_cast<int64_t>(length);
  if (bytes > file_bytes) throw InputError("{}: is cut short, within its header. Copy or download it again.", file);
  return bytes;
}

std::vector<StoredTensor> parse_safetensors_header(std::span<const std::byte> start, int64_t file_bytes,
                                                   std::string_view file) {
  const int64_t data_start = safetensors_header_bytes(start, std::min<int64_t>(file_bytes, std::ssize(start)), file);
  json header = parse_json_object(as_text(start.first(data_start).subspan(length_bytes)), file);
  header.erase("__metadata__");
  std::vector<StoredTensor> tensors;
  for (const auto& entry : header.items()) tensors.push_back(parse_entry(entry.key(), entry.value(), data_start, file));
  std::ranges::sort(tensors, {}, [](const StoredTensor& one) { return std::pair(one.bytes.first, one.bytes.count); });

  int64_t end = data_start;
  for (const StoredTensor& tensor : tensors) {
    if (tensor.bytes.first != end) {
      throw InputError("{}: the header is damaged: {} starts at byte {}, and what is before it ends at {}.", file,
                       brief(tensor.name), tensor.bytes.first, end);
    }
    end = tensor.bytes.end();
  }
  if (end != file_bytes) {
    throw InputError("{}: is {}: it has {} bytes, and its header describes {}. Copy or download it again.", file,
                     end > file_bytes ? "cut short" : "damaged", fmt::group_digits(file_bytes), fmt::group_digits(end));
  }
  return tensors;
}

std::string lay_out_safetensors(std::span<StoredTensor> tensors) {
  json header = {{"__metadata__", {{"format", "pt"}}}};
  int64_t end = 0;
  for (StoredTensor& tensor : tensors) {
    tensor.bytes = {end, bytes_of(tensor)};
    end = tensor.bytes.end();
    header[tensor.name] = {
        {"dtype", tensor.type}, {"shape", tensor.shape}, {"data_offsets", {tensor.bytes.first, end}}};
  }
  std::string text = header.dump();
  const int64_t length = round_up(std::ssize(text), length_bytes);  // which aligns the elements
  text.resize(length, ' ');
  text.insert(0, as_text(std::as_bytes(std::span(&length, 1))));
  for (StoredTensor& tensor : tensors) tensor.bytes.first += std::ssize(text);
  return text;
}

}  // namespace megatrain
