#include "io/hub/hub_folder.hpp"

#include <cmath>
#include <set>

#include "core/model/position_table.hpp"
#include "core/model/stage.hpp"
#include "io/hub/hub_config.hpp"
#include "io/json.hpp"

namespace megatrain {
namespace {

/// A folder's tensors by their plain names, and which of them have been asked for.
class Inventory {
 public:
  Inventory(Family family, std::vector<FolderTensor> tensors) : family_(family) {
    for (FolderTensor& tensor : tensors) {
      const auto [entry, is_new] = tensors_.try_emplace(plain_name(family, tensor.name), tensor);
      if (is_new) continue;
      throw InputError("{}: holds {}, and {} holds it again as {}.", tensor.file.string(), brief(tensor.name),
                       entry->second.file.filename().string(), brief(entry->second.name));
    }
  }

  /// The first of the names that is stored, or null.
  const FolderTensor* find(const std::vector<std::string>& names, const std::vector<int64_t>& shape) {
    const FolderTensor* first = nullptr;
    for (const std::string& name : names) {
      const auto entry = tensors_.find(plain_name(family_, name));
      if (entry == tensors_.end()) continue;
      used_.insert(entry->first);
      if (first == nullptr) first = &entry->second;
    }
    if (first != nullptr && !first->dtype()) {
      throw InputError("{}: {} has the type {}. Weights must be F32, F16 or BF16, and not quantised.",
                       first->file.string(), first->name, brief(first->type));
    }
    if (first != nullptr && first->shape != shape) {
      throw InputError("{}: {} has the shape {}, and config.json makes it {}.", first->file.string(), first->name,
                       brief(first->shape), brief(shape));
    }
    return first;
  }

  std::vector<std::string> unused() const {
    std::set<std::string> names;
    for (const auto& [name, tensor] : tensors_) {
      if (used_.contains(name)) continue;
      if (is_block_weight(family_, name)) {
        throw InputError("{}: holds {}, for which the model in config.json has no place.", tensor.file.string(),
                         brief(tensor.name));
      }
      names.insert(without_number(tensor.name));
    }
    return {names.begin(), names.end()};
  }

 private:
  static std::string without_number(const std::string& name) {
    for (size_t dot = name.find('.'); dot != std::string::npos; dot = name.find('.', dot + 1)) {
      const size_t end = name.find_first_not_of("0123456789", dot + 1);
      if (end != std::string::npos && end > dot + 1 && name[end] == '.')
        return fmt::format("{}.*{}", name.substr(0, dot), name.substr(end));
    }
    return name;
  }

  Family family_;
  std::map<std::string, FolderTensor> tensors_;
  std::set<std::string> used_;
};

/// Rank 0 compares two matrices of one shape for all.
bool are_equal(const Group& group, const FolderTensor& a, const FolderTensor& b) {
  bool equal = true;
  group.on_root([&] {
    const Rectangle whole{{0, a.shape[0]}, {0, a.shape[1]}};
    const int64_t rows = ceil_div(most_piece_elements, whole.cols.count);
    for (int64_t piece = 0; &a != &b && equal && piece * rows < whole.rows.count; ++piece) {
      const Rectangle box{whole.rows.chunk(piece, rows), whole.cols};
      equal = a.read(box) == b.read(box);
    }
  });
  group.broadcast(equal);
  return equal;
}

/// Finds the tables with a row for each token, and unties those of `model` whose values differ.
std::map<std::string_view, const FolderTensor*> find_tables(const Group& group, Inventory& inventory,
                                                            ModelConfig& model) {
  std::vector<std::string_view> tables{token_table, output_table};
  if (model.objective == Objective::seq2seq) tables.push_back(source_token_table);
  const auto names_of = [&](std::string_view table) {
    return hub_tensor(model, {.name = std::string(table), .rows = model.vocab, .cols = model.hidden}).names;
  };
  std::vector<std::string> stand_ins;  // for a tied table that is not stored under its own name
  for (const std::string_view table : tables) {
    if (model.tied) std::ranges::reverse_copy(names_of(table), std::back_inserter(stand_ins));
  }
  std::map<std::string_view, const FolderTensor*> found;
  for (const std::string_view table : tables) {
    std::vector<std::string> names = names_of(table);
    names.insert(names.end(), stand_ins.begin(), stand_ins.end());
    found[table] = inventory.find(names, {model.vocab, model.hidden});
  }
  const auto is_token_table = [&](std::string_view table) {
    return found[table] != nullptr && found[token_table] != nullptr &&
           are_equal(group, *found[table], *found[token_table]);
  };
  model.tied = model.tied && is_token_table(output_table);
  if (model.objective == Objective::seq2seq && !is_token_table(source_token_table)) model.source_vocab = model.vocab;
  return found;
}

void require_no_logits_bias(const Group& group, Inventory& inventory, int64_t vocab) {
  const FolderTensor* bias = inventory.find({"final_logits_bias"}, {1, vocab});
  group.on_root([&] {
    if (bias != nullptr && bias->read({{0, 1}, {0, vocab}}) != std::vector<float>(vocab))
      throw InputError("{}: final_logits_bias is not supported unless it is all zeros.", bias->file.string());
  });
}

/// An ESM computes with the frequencies that it stores, and the published ones were once saved in fp16.
DType find_rotary_precision(const Group& group, Inventory& inventory, ModelConfig model) {
  std::vector<std::string> names = frequency_buffers(model);
  names.insert(names.begin(), {"rotary_emb.inv_freq", "rotary_embeddings.inv_freq",
                               "encoder.layer.*.attention.self.rotary_embeddings.inv_freq"});  // Transformers 5's
  const int64_t count = model.head_size / 2;
  const FolderTensor* stored = inventory.find(names, {count});
  group.on_root([&] {
    if (stored == nullptr) return;
    const std::vector<float> values = stored->read({{0, 1}, {0, count}});
    for (const DType precision : {DType::fp32, DType::fp16, DType::bf16}) {
      model.rotary_precision = precision;
      int64_t i = 0;
      while (i < count && std::abs(rotary_frequency(model, i) - values[i]) <= 1e-6F * values[i]) ++i;
      if (i == count) return;
    }
    throw InputError("{}: {} does not hold the frequencies of rope_theta = {}. Set that to their base.",
                     stored->file.string(), stored->name, model.rotary_base);
  });
  group.broadcast(model.rotary_precision);
  return model.rotary_precision;
}

}  // namespace

HubFolder::HubFolder(const Group& group, const fs::path& folder) {
  const fs::path config_file = folder / "config.json";
  std::string text;
  group.on_root([&] { text = read_text_file(config_file, most_hub_json_bytes); });
  group.broadcast(text);
  model_ = read_hub_config(text, config_file.string());
  has_own_special_ids_ = megatrain::has_own_special_ids(text);
  ModelConfig& model = model_.model;

  Inventory inventory(model.family, list_weights(group, folder));
  const auto tables = find_tables(group, inventory, model);
  if (model.family == Family::bart) require_no_logits_bias(group, inventory, model.vocab);
  if (model.family == Family::esm) model.rotary_precision = find_rotary_precision(group, inventory, model);
  std::vector<std::string> missing;
  size_t head_parameters = 0, missing_from_head = 0;
  for (const Parameter& parameter : describe_parameters(model)) {
    const HubTensor layout = hub_tensor(model, parameter);
    const FolderTensor* stored =
        tables.contains(parameter.name) ? tables.at(parameter.name) : inventory.find(layout.names, layout.shape);
    if (stored != nullptr) places_.emplace(parameter.name, Place{layout, *stored});
    if (stored == nullptr) missing.push_back(layout.names.back());
    if (!parameter.name.starts_with("head/")) continue;
    ++head_parameters;
    if (stored == nullptr) ++missing_from_head;
  }
  has_head_ = model.objective != Objective::masked || missing_from_head < head_parameters;
  if (missing.size() > (has_head_ ? 0 : missing_from_head)) {
    throw InputError("{}: lacks {}{}, which the model in config.json needs.", folder.string(), missing.front(),
                     missing.size() > 1 ? fmt::format(" and {} more tensors", missing.size() - 1) : "");
  }
  skipped_ = inventory.unused();
}

void HubFolder::read(const Parameter& parameter, const Rectangle& box, const Tensor& host) const {
  const auto& [layout, stored] = places_.at(parameter.name);
  const Rectangle wanted = layout.theirs(box);
  const Rectangle present{wanted.rows.overlap({0, layout.rows()}), wanted.cols};
  const int64_t absent = wanted.size() - present.size();  // a position table's unused first rows
  std::memset(host.data, 0, absent * size_of(host.dtype));
  stored.read(present, layout.transposed, host.elements({absent, present.size()}));
}

WeightSource::Loan HubFolder::lend(std::span<const Slice> slices, const Tensor& shape) const {
  const auto first = places_.find(slices.front().parameter.name);
  if (first == places_.end()) return {};
  const auto& [layout, stored] = first->second;
  int64_t rows = 0;
  for (const Slice& slice : slices) {
    const Place& place = places_.at(slice.parameter.name);
    if (place.stored.name != stored.name || place.layout.ours({{0, 1}, {0, 1}}).rows.first != -rows) return {};
    rows += slice.parameter.rows;
  }
  const bool is_whole = layout.rows() * layout.cols() == rows * shape.cols;
  if (!is_whole || stored.dtype() != shape.dtype || stored.bytes.first % size_of(shape.dtype) != 0) return {};
  return {stored.map(0, shape.bytes()), layout.transposed};
}

}  // namespace megatrain
