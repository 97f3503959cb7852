#pragma once

#include "app/inference/options.hpp"
#include "app/inference/vocabulary.hpp"
#include "app/output/log.hpp"
#include "app/run/saved_model.hpp"
#include "core/cpu/threads.hpp"
#include "core/inference/predictor.hpp"
#include "parallel/cores.hpp"
#include "parallel/devices.hpp"

namespace megatrain {

/// One launch of generate, embed or score: its ranks, hardware and model. Each rank holds the whole model.
struct InferenceJob : Immovable {
  InferenceJob(const Group& ranks, const ModelOptions& options, Log& speaker);

  /// Reads the weights. That takes long, so the input is checked first. A job that gives all the `tokens` that a
  /// rank will compute on, and has few, reads each layer's weights as it comes to it.
  std::unique_ptr<Predictor> load(int64_t tokens = std::numeric_limits<int64_t>::max()) const;
  /// Says how many of all ranks' sequences are too long for one pass, and what became of them.
  void note_long(int64_t own_count, std::string_view remedy) const;
  /// Writes all ranks' text to standard output, in the order of the ranks.
  void print(std::string own_text) const;

  const Group& world;
  Log& log;
  SavedModel saved;
  ModelConfig model = saved.config_as_trained();
  Vocabulary input, target;       ///< they differ only in seq2seq, where the input is the source
  std::string without_tokenizer;  ///< the message for text, if there is none; ids need none
  ProcessGrid grid;
  CoreShare cores;
  Threads threads;
  Devices devices;
  DType precision;
};

}  // namespace megatrain
