#include "io/hub/weight_export.hpp"

#include <cmath>
#include <nlohmann/json.hpp>

#include "core/cpu/threads.hpp"
#include "core/half.hpp"
#include "core/model/position_table.hpp"
#include "core/model/sinusoids.hpp"
#include "core/model/stage.hpp"
#include "io/hub/copy_matrix.hpp"
#include "io/hub/hub_folder.hpp"

namespace megatrain {
namespace {

/// The parameters of the form that make up each of Transformers' tensors, by the tensor's name.
using Contents = std::map<std::string, std::vector<Parameter>>;

struct WeightFile {
  std::string name;
  std::vector<StoredTensor> tensors;
  std::string header;
};

/// Some rows of a tensor.
struct Piece {
  const WeightFile* file;
  const StoredTensor* tensor;
  Range rows;
};

class Exporter {
 public:
  Exporter(const WeightExport& job, ReadParameter read) : job_(job), read_(read) {
    std::vector<StoredTensor> tensors;
    for (const std::string& name : frequency_buffers(job.form)) {
      if (job.form.rotary_precision != DType::fp32) tensors.push_back({name, "F32", {job.form.head_size / 2}});
    }
    for (const Parameter& parameter : describe_parameters(job.form)) {
      const HubTensor layout = hub_tensor(job.form, parameter);
      for (const std::string& name : std::span(layout.names).last(job.form.tied ? 1 : layout.names.size())) {
        std::vector<Parameter>& parts = contents_[name];
        if (parts.empty()) tensors.push_back({name, std::string(safetensors_type(job.dtype)), layout.shape});
        if (parts.empty() || layout.first_column > 0) parts.push_back(parameter);
      }
    }
    lay_out_safetensors(tensors);
    int64_t bytes = 0;
    for (const StoredTensor& tensor : tensors) {
      if (files_.empty() || bytes + tensor.bytes.count > job.shard_bytes) {
        files_.emplace_back();
        bytes = 0;
      }
      files_.back().tensors.push_back(tensor);
      bytes += tensor.bytes.count;
    }
    for (size_t i = 0; i < files_.size(); ++i) {
      files_[i].name = files_.size() == 1 ? std::string(single_weight_file)
                                          : fmt::format("model-{:05}-of-{:05}.safetensors", i + 1, files_.size());
      files_[i].header = lay_out_safetensors(files_[i].tensors);
    }
  }

  void write_headers(const fs::path& folder) const {
    nlohmann::json weight_map;
    int64_t bytes = 0;
    for (const WeightFile& file : files_) {
      replace_file(folder / file.name, file.header);
      for (const StoredTensor& tensor : file.tensors) {
        weight_map[tensor.name] = file.name;
        bytes += tensor.bytes.count;
      }
    }
    const nlohmann::json index = {{"metadata", {{"total_size", bytes}}}, {"weight_map", weight_map}};
    if (files_.size() > 1) replace_file(folder / weight_index_file, index.dump(2) + "\n");
  }

  /// In the files' order.
  std::vector<Piece> pieces() const {
    std::vector<Piece> all;
    for (const WeightFile& file : files_) {
      for (const StoredTensor& tensor : file.tensors) {
        const Range rows{0, tensor.shape.size() == 2 ? tensor.shape[0] : 1};
        const int64_t most_rows = ceil_div(most_piece_elements, tensor.shape.back());
        for (int64_t i = 0; i * most_rows < rows.count; ++i) all.push_back({&file, &tensor, rows.chunk(i, most_rows)});
      }
    }
    return all;
  }

  void write(const Descriptor& file, const Piece& piece) const {
    const int64_t width = piece.tensor->shape.back();
    if (!contents_.contains(piece.tensor->name)) {
      std::vector<float> frequencies(width);
      for (int64_t i = 0; i < width; ++i) frequencies[i] = rotary_frequency(job_.form, i);
      return file.write(piece.tensor->bytes.first, std::as_bytes(std::span(frequencies)));
    }
    with_type(job_.dtype, [&]<class T>(T) {
      const int64_t at = piece.tensor->bytes.first + piece.rows.first * width * int64_t{sizeof(T)};
      std::vector<T> stored;
      for (const Parameter& parameter : contents_.at(piece.tensor->name)) {
        const HubTensor layout = hub_tensor(job_.form, parameter);
        Rectangle box = layout.theirs({{0, std::max<int64_t>(parameter.rows, 1)}, {0, parameter.cols}});
        box.rows = box.rows.overlap(piece.rows);
        if (box.size() == 0) continue;
        std::vector<float> values = values_of(parameter, layout.ours(box));
        if (layout.transposed) {
          const std::vector<float> ours = std::exchange(values, std::vector<float>(values.size()));
          copy_matrix(box.cols.count, box.rows.count, true, values.data(),
                      [&](int64_t row, int64_t col) { return ours[row * box.rows.count + col]; });
        }
        if (std::is_same_v<T, float> && box.size() == piece.rows.count * width)
          return file.write(at, std::as_bytes(std::span(values)));
        stored.resize(piece.rows.count * width);
        const float* value = values.data();
        for (int64_t row = box.rows.first; row < box.rows.end(); ++row) {
          T* out = &stored[(row - piece.rows.first) * width + box.cols.first];
          for (const T* end = out + box.cols.count; out != end; ++out, ++value) store(*value, *out, parameter);
        }
      }
      file.write(at, std::as_bytes(std::span(stored)));
    });
  }

 private:
  template <class T>
  static void store(float value, T& out, const Parameter& parameter) {
    narrow(value, out);
    if (std::is_same_v<T, Fp16> && std::isinf(widen(out)))
      throw InputError("{} holds {}, which is too large for fp16. Use --dtype bf16 or fp32.", parameter.name, value);
  }

  /// Of one of the form's parameters, which the model may lack.
  std::vector<float> values_of(const Parameter& parameter, const Rectangle& box) const {
    const ModelConfig& model = job_.model;
    const std::string& name = parameter.name;
    if (name == type_table && model.token_types == 0) return std::vector<float>(box.size());
    if (name == position_table && model.positions == Positions::sinusoidal) return sinusoids(model, box.rows, box.cols);
    Parameter source = parameter;
    if ((name == output_table && model.tied) || (name == source_token_table && model.source_vocab == 0))
      source.name = token_table;
    std::vector<float> values = read_(source, box);
    if (name == token_table && model.scale_embedding != job_.form.scale_embedding) {
      for (float& value : values) value *= std::sqrt(static_cast<float>(model.hidden));
    }
    return values;
  }

  const WeightExport& job_;
  ReadParameter read_;
  Contents contents_;
  std::vector<WeightFile> files_;
};

}  // namespace

void export_weights(const Group& group, const fs::path& folder, const WeightExport& job, ReadParameter read,
                    FunctionRef<void(double)> progress) {
  const Exporter exporter(job, read);
  group.on_root([&] { exporter.write_headers(folder); });
  const std::vector<Piece> pieces = exporter.pieces();
  // A rank takes the pieces that start in its share of all the elements.
  const auto size = [](const Piece& piece) { return piece.rows.count * piece.tensor->shape.back(); };
  Range all;
  for (const Piece& piece : pieces) all.count += size(piece);
  const Range share = all.part(group.rank(), group.size());
  group.together([&] {
    std::map<std::string, Descriptor> files;
    std::vector<Piece> own;
    int64_t start = 0;
    for (const Piece& piece : pieces) {
      if (start >= share.first && start < share.end()) {
        own.push_back(piece);
        files.try_emplace(piece.file->name, folder / piece.file->name, Descriptor::Mode::update);
      }
      start += size(piece);
    }
    parallel_tasks("export_weights", std::ssize(own), [&](int thread, int64_t index) {
      if (thread == 0) progress(static_cast<double>(index) / static_cast<double>(own.size()));
      const Descriptor& file = files.at(own[index].file->name);
      exporter.write(file, own[index]);
      file.start_sync();
    });
    for (const auto& [name, file] : files) file.sync();
  });
}

}  // namespace megatrain
