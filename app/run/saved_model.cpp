#include "app/run/saved_model.hpp"

#include <fmt/ranges.h>

#include <mutex>

#include "app/config/starting_model.hpp"
#include "core/backend/backend.hpp"
#include "core/cpu/threads.hpp"
#include "core/model/stage.hpp"
#include "io/checkpoint/checkpoint.hpp"
#include "io/checkpoint/checkpoint_folder.hpp"
#include "io/checkpoint/tensor_io.hpp"
#include "io/hub/hub_folder.hpp"

namespace megatrain {
namespace {

constexpr std::string_view weights_group = "model/";

enum class Kind : uint8_t { checkpoint, run, hub_folder };

Kind kind_of(const fs::path& path) {
  constexpr std::string_view needed = "A model is a run folder, a checkpoint file or a Hugging Face folder";
  std::error_code error;
  if (!fs::exists(path, error)) {
    throw InputError("{}: does not exist. {}; download one from the Hub with: hf download NAME --local-dir DIR",
                     path.string(), needed);
  }
  if (fs::is_directory(path)) {
    if (!CheckpointFolder(path).candidates().empty()) return Kind::run;
    if (fs::exists(path / "config.json", error)) return Kind::hub_folder;
    throw InputError("{}: has neither checkpoints/step-*.h5 nor config.json. {}.", path.string(), needed);
  }
  require_input_file(path);
  if (path.extension() != ".h5" && !hdf5::has_signature(path))
    throw InputError("{}: is not a checkpoint. {}; name the folder that holds config.json.", path.string(), needed);
  return Kind::checkpoint;
}

/// Threads read pieces side by side, straight into a CPU's memory. Any other is filled a piece at a time.
void read_shards(const HubFolder& folder, Stream& stream, std::span<const Shard> shards) {
  constexpr int64_t piece_elements = 1 << 20;
  struct Piece {
    const Parameter* parameter;
    Rectangle box;
    Tensor to;
  };
  std::vector<Piece> pieces;
  for (const Shard& shard : shards) {
    const Slice& slice = *shard.slice;
    if (!folder.has_head() && slice.parameter.name.starts_with("head/")) continue;
    for (int64_t piece = 0, done = 0; done < shard.elements.count; ++piece) {
      const Range elements = shard.elements.chunk(piece, round_up(piece_elements, 16 * slice.region.cols.count));
      for (const Rectangle& box : slice.region.cover(elements))
        pieces.push_back(
            {&slice.parameter, box, shard.master.elements({std::exchange(done, done + box.size()), box.size()})});
    }
  }
  if (stream.device() == Device::cpu) {
    return parallel_tasks("read_weights", std::ssize(pieces), [&](int, int64_t index) {
      folder.read(*pieces[index].parameter, pieces[index].box, pieces[index].to);
    });
  }
  std::vector<std::byte> staged;
  for (const auto& [parameter, box, to] : pieces) {
    staged.resize(to.bytes());
    folder.read(*parameter, box, {staged.data(), to.dtype, 1, to.cols});
    stream.copy(staged.data(), to.data, to.bytes());
    stream.synchronize();
  }
}

}  // namespace

SavedModel::SavedModel(const Group& world, const fs::path& model) : world_(world) {
  Kind kind{};
  std::string path;
  world.on_root([&] {
    kind = kind_of(model);
    path = fs::absolute(model).string();
    if (kind != Kind::run) return;
    older_ = CheckpointFolder(path).candidates();
    std::ranges::reverse(older_);
    path = older_.at(older_.size() - 1).string();
    older_.pop_back();
  });
  world.broadcast(kind);
  world.broadcast(path);
  path_ = path;
  if (kind == Kind::run) run_ = model;
  if (kind == Kind::hub_folder) {
    open_hub_folder();
  } else {
    read_until_sound([&] { open_checkpoint(); }, [&](std::string note) { notes_.push_back(std::move(note)); });
  }
}

void SavedModel::open_checkpoint() {
  const RunState state = read_run_state(world_, path_);
  const Config saved = read_saved_model_keys(state, path_);
  preset_ = saved.preset;
  config_ = saved.model;
  sample_length_ = saved.sampling.seq_len;
  tokenizers_ = TokenizerPair::from_description(state.tokenizer, path_.string());
}

ModelConfig SavedModel::config_as_trained() const {
  ModelConfig model = config_;
  model.context = std::max(model.context, sample_length_);
  return model;
}

void SavedModel::read_until_sound(FunctionRef<void()> read, FunctionRef<void(std::string)> warn) const {
  while (true) {
    try {
      return read();
    } catch (const DamagedCheckpoint& damage) {
      if (run_.empty()) throw;
      std::string next = older_.empty() ? "" : older_.back().string();
      world_.broadcast(next);
      if (next.empty()) throw InputError("{}\n{} has no sound checkpoint.", damage.what(), run_.string());
      if (!older_.empty()) older_.pop_back();
      path_ = next;
      warn(fmt::format("Warning: {} It is passed over for {}.", damage.what(), path_.filename().string()));
    }
  }
}

void SavedModel::open_hub_folder() {
  folder_ = std::make_shared<HubFolder>(world_, path_);
  preset_ = folder_->model().name;
  config_ = folder_->model().model;
  has_head_ = folder_->has_head();
  if (!folder_->skipped().empty())
    notes_.push_back(fmt::format("Skipped, as the model does not use them: {}.", fmt::join(folder_->skipped(), ", ")));

  bool has_files = false;
  world_.on_root([&] {
    has_files = has_tokenizer(path_);
    const fs::path file = path_ / "generation_config.json";
    generation_config_ = read_text_file(fs::exists(file) ? file : path_ / "config.json", most_hub_json_bytes);
  });
  world_.broadcast(has_files);
  world_.broadcast(generation_config_);
  if (!has_files) return;
  try {
    tokenizers_.target = load_tokenizer(world_, {path_.string()});
  } catch (const InputError& error) {
    tokenizer_error_ = error.what();
    return;
  }
  // A config.json often keeps its class's default ids. Only the pad id, and the mask of token dropout, shape the model.
  for (const auto role : {&SpecialIds::begin, &SpecialIds::end, &SpecialIds::mask}) {
    const int64_t id = tokenizers_.target->special().*role;
    const bool is_meant = config_.special.*role >= 0 &&
                          (folder_->has_own_special_ids() || (role == &SpecialIds::mask && config_.token_dropout));
    if (id >= 0 && id < config_.vocab && !is_meant) config_.special.*role = id;
  }
}

TokenizerPair SavedModel::tokenizers() const {
  if (!tokenizer_error_.empty()) throw InputError("{}", tokenizer_error_);
  return tokenizers_;
}

void SavedModel::require_head(std::string_view command) const {
  if (has_head_) return;
  throw InputError("{}: has no masked-LM head, which {} needs. It can serve embed, or be trained from with model.from.",
                   path_.string(), command);
}

/// The data can add to the model after its keys were checked, as a second dictionary adds a table.
void SavedModel::require_own(std::span<const Shard> shards) const {
  std::map<std::string, std::vector<hsize_t>> shapes;
  for (const Parameter& parameter : describe_parameters(config_)) shapes[parameter.name] = dataset_shape(parameter);
  for (const Shard& shard : shards) {
    const Parameter& parameter = shard.slice->parameter;
    if (shapes[parameter.name] == dataset_shape(parameter)) continue;
    throw InputError("{}: has no {} of shape [{}], which this run's model and data need.", path_.string(),
                     parameter.name, fmt::join(dataset_shape(parameter), ", "));
  }
}

void SavedModel::load(Stream& stream, std::span<const Shard> shards, Log& log) const {
  world_.together([&] {
    require_own(shards);
    if (folder_) read_shards(*folder_, stream, shards);
  });
  if (folder_) return;
  std::vector<StateTensor> tensors;
  for (const Shard& shard : shards)
    tensors.push_back({std::string(weights_group) + shard.slice->parameter.name, &shard, shard.master});
  read_until_sound([&] { load_tensors(world_, path_, stream, tensors); },
                   [&](const std::string& note) { log.say("{}", note); });
}

std::optional<WeightSource> SavedModel::source(Stream& stream) const {
  if (!folder_ || stream.device() != Device::cpu) return std::nullopt;
  return WeightSource{
      std::bind_front(&HubFolder::lend, folder_),
      [folder = folder_, &stream](std::span<const Shard> shards) { read_shards(*folder, stream, shards); }};
}

void SavedModel::with_reader(Log& log, FunctionRef<void(ReadParameter)> work) const {
  if (folder_) {
    return work([&](const Parameter& parameter, const Rectangle& box) {
      std::vector<float> values(box.size());
      folder_->read(parameter, box, {values.data(), DType::fp32, 1, box.size()});
      return values;
    });
  }
  read_until_sound([&] { verify_checkpoint(world_, path_, weights_group); },
                   [&](const std::string& note) { log.say("{}", note); });
  std::optional<hdf5::Id> file;
  world_.together([&] { file.emplace(hdf5::open_file(path_)); });
  std::mutex in_hdf5;
  work([&](const Parameter& parameter, const Rectangle& box) {
    std::vector<float> values(box.size());
    const std::scoped_lock lock(in_hdf5);
    const hdf5::Id dataset = hdf5::open_dataset(*file, std::string(weights_group) + parameter.name);
    read_part(dataset, {parameter.cols, box, {0, box.size()}}, values.data());
    return values;
  });
}

}  // namespace megatrain
