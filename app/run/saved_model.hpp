#pragma once

#include <memory>
#include <optional>

#include "app/output/log.hpp"
#include "core/inference/passing_weights.hpp"
#include "io/hub/weight_export.hpp"
#include "io/tokenizer/tokenizer.hpp"
#include "parallel/mpi/group.hpp"

namespace megatrain {

class HubFolder;

/// A MODEL: a run folder (its newest sound checkpoint), a checkpoint file or a Hugging Face folder. Rank 0 reads what
/// describes it. All ranks of `world` construct it and load it together, and throw the same errors.
class SavedModel {
 public:
  SavedModel(const Group& world, const fs::path& model);

  /// The checkpoint file or the Hugging Face folder. Reading a run's weights can move it on to an older checkpoint.
  const fs::path& path() const { return path_; }
  const std::string& preset() const { return preset_; }
  /// Derived, with its special ids, and with the dropout that it trains with.
  const ModelConfig& config() const { return config_; }
  /// The same for inference and export. Without a position table, a run's samples may be longer than its context.
  ModelConfig config_as_trained() const;
  /// Lines for the log: skipped tensors, damaged checkpoints that were passed over.
  const std::vector<std::string>& notes() const { return notes_; }

  /// Both are null if it has none. One that is not supported is an InputError only here, as ids need none.
  TokenizerPair tokenizers() const;
  /// A Hugging Face folder's generation_config.json, or config.json, where older ones keep its keys; or "{}".
  const std::string& generation_config() const { return generation_config_; }

  /// False for a masked model that was saved without its `head/` tensors.
  bool has_head() const { return has_head_; }
  /// Throws an InputError, which says that `command` needs it, if there is none.
  void require_head(std::string_view command) const;

  /// Sets each shard's master values, reading no others. Shards may be empty, and parameters may be left out if
  /// all ranks leave them out. Those of a missing head stay as they are.
  void load(Stream& stream, std::span<const Shard> shards, Log& log) const;
  /// For reading the weights as they are needed. A checkpoint has none, as its checksums come first, nor has a GPU.
  std::optional<WeightSource> source(Stream& stream) const;
  /// Gives `work` a function with which any rank reads any part of the weights.
  void with_reader(Log& log, FunctionRef<void(ReadParameter)> work) const;

 private:
  void open_checkpoint();
  void open_hub_folder();
  void require_own(std::span<const Shard> shards) const;
  /// Calls `read`, and in a run again on each older checkpoint for as long as it throws DamagedCheckpoint.
  void read_until_sound(FunctionRef<void()> read, FunctionRef<void(std::string)> warn) const;

  const Group& world_;
  fs::path run_;  ///< or empty
  // A run's checkpoints all describe one model, and damage to the weights shows only once they are read.
  mutable fs::path path_;
  mutable std::vector<fs::path> older_;  ///< on rank 0, with the newest last
  std::string preset_;
  ModelConfig config_;
  int64_t sample_length_ = 0;  ///< in training, where that is known
  std::vector<std::string> notes_;
  TokenizerPair tokenizers_;
  std::string tokenizer_error_;
  std::string generation_config_ = "{}";
  bool has_head_ = true;
  std::shared_ptr<const HubFolder> folder_;
};

}  // namespace megatrain
