#include "io/hub/weight_files.hpp"

#include <cstring>
#include <set>

#include "core/half.hpp"
#include "io/hub/copy_matrix.hpp"
#include "io/json.hpp"

namespace megatrain {
namespace {

using nlohmann::json;

std::string read_header(const fs::path& path, int64_t file_bytes) {
  const MappedFile file(path);
  const auto length = std::as_bytes(std::span(file.bytes().substr(0, 8)));
  return std::string(file.bytes().substr(0, safetensors_header_bytes(length, file_bytes, path.string())));
}

std::string shell_word(std::string_view text) {
  std::string word = "'";
  for (const char c : text) word += c == '\'' ? R"('\'')" : std::string(1, c);
  return word + "'";
}

[[noreturn]] void explain_missing_weights(const fs::path& folder) {
  if (!fs::exists(folder / "pytorch_model.bin") && !fs::exists(folder / "pytorch_model.bin.index.json"))
    throw InputError("{}: has no weights: neither {} nor {}.", folder.string(), single_weight_file, weight_index_file);
  throw InputError(
      "{}: has its weights only as pytorch_model.bin, which takes Python to read. This adds {} beside it:\n"
      "  python -c 'import sys, glob, torch, safetensors.torch as s; d = sys.argv[1]; s.save_file({{k: "
      "t.contiguous().clone() for f in glob.glob(glob.escape(d) + \"/pytorch_model*.bin\") for k, t in torch.load(f, "
      "\"cpu\", weights_only=True).items()}}, d + \"/{}\", {{\"format\": \"pt\"}})' {}",
      folder.string(), single_weight_file, single_weight_file, shell_word(fs::absolute(folder).string()));
}

/// Each tensor's name, and the name of its file.
json read_weight_map(const fs::path& index) {
  json map = parse_json_object(read_text_file(index, most_hub_json_bytes), index.string())["weight_map"];
  if (!map.is_object() || map.empty()) throw InputError("{}: has no weight_map of tensors to files.", index.string());
  for (const json& file : map) {
    if (!file.is_string() || file.get<std::string>().find('/') != std::string::npos)
      throw InputError("{}: {} is not the name of a file in its folder.", index.string(), brief(file));
  }
  return map;
}

}  // namespace

std::shared_ptr<const std::byte> FolderTensor::map(int64_t first, int64_t readable) const {
  const auto mapped = std::make_shared<const MappedFile>(file, readable);
  if (mapped->size() < bytes.end()) throw InputError("{}: cannot be read: it has been cut.", file.string());
  return {mapped, mapped->data() + bytes.first + first * size_of(dtype().value_or(DType::fp32))};
}

void FolderTensor::read(const Rectangle& box, bool transpose, const Tensor& host) const {
  if (box.size() == 0) return;
  const int64_t width = shape.back();
  const auto mapped = map(box.rows.first * width + box.cols.first);
  const std::byte* corner = mapped.get();
  if (dtype() == host.dtype && !transpose && box.cols.count == width) {
    std::memcpy(host.data, corner, box.size() * size_of(host.dtype));
    return;
  }
  with_type(dtype().value_or(DType::fp32), [&]<class From>(From) {
    with_type(host.dtype, [&]<class To>(To) {
      copy_matrix(box.rows.count, box.cols.count, transpose, host.as<To>(), [=](int64_t row, int64_t col) {
        From stored;  // the format does not align its tensors
        std::memcpy(&stored, corner + (row * width + col) * sizeof stored, sizeof stored);
        To value;
        narrow(widen(stored), value);
        return value;
      });
    });
  });
}

std::vector<float> FolderTensor::read(const Rectangle& box) const {
  std::vector<float> values(box.size());
  read(box, false, {values.data(), DType::fp32, 1, box.size()});
  return values;
}

std::vector<FolderTensor> list_weights(const Group& group, const fs::path& folder) {
  json weight_map = json::object();
  std::vector<std::string> names;
  group.on_root([&] {
    if (fs::exists(fs::symlink_status(folder / single_weight_file))) {
      names.emplace_back(single_weight_file);
      return;
    }
    if (!fs::exists(folder / weight_index_file)) explain_missing_weights(folder);
    weight_map = read_weight_map(folder / weight_index_file);
    const std::set<std::string> distinct(weight_map.begin(), weight_map.end());
    names.assign(distinct.begin(), distinct.end());
  });
  size_t files = names.size();
  group.broadcast(files);
  names.resize(files);

  std::vector<FolderTensor> tensors;
  for (std::string& name : names) {
    group.broadcast(name);
    const fs::path path = folder / name;
    int64_t file_bytes = 0;
    std::string header;
    group.on_root([&] {
      require_input_file(path);
      file_bytes = static_cast<int64_t>(fs::file_size(path));
      header = read_header(path, file_bytes);
    });
    group.broadcast(file_bytes);
    group.broadcast(header);
    for (StoredTensor& tensor : parse_safetensors_header(std::as_bytes(std::span(header)), file_bytes, path.string())) {
      if (weight_map.value(tensor.name, "") == name) weight_map.erase(tensor.name);
      tensors.push_back({std::move(tensor), path});
    }
  }
  group.on_root([&] {
    if (weight_map.empty()) return;
    throw InputError("{}: puts {} in {}, which does not hold it.", (folder / weight_index_file).string(),
                     brief(weight_map.begin().key()), brief(weight_map.front()));
  });
  return tensors;
}

}  // namespace megatrain
