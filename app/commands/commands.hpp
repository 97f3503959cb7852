#pragma once

#include "app/commands/reading_options.hpp"
#include "app/config/config.hpp"
#include "app/inference/options.hpp"
#include "app/output/log.hpp"

namespace megatrain {

enum class ExitStatus : uint8_t { finished = 0, failure = 1, wrong_input = 2, stopped_early = 75 };

ExitStatus train(const Group& world, const ConfigSource& source, Log& log);

/// `split` is "valid" or "test".
void eval(const Group& world, const ConfigSource& source, const std::string& split, Log& log);

/// `steps` is "FIRST:LAST".
void batches(const Group& world, const ConfigSource& source, const std::string& steps, Log& log);

struct PrepareOptions {
  std::vector<std::string> inputs;  ///< or a config and its overrides
  std::string output;
  ReadingOptions reading;
  bool aligned = false;
};

void prepare(const Group& world, const PrepareOptions& options, Log& log);

struct InspectOptions {
  std::string path;
  ReadingOptions reading;
  bool json = false;
  bool ids = false;
};

void inspect(const Group& world, const InspectOptions& options, Log& log);

struct ExportOptions {
  std::string model, folder;
  std::string dtype = "fp32";
  int64_t shard_bytes = 5'000'000'000;
};

void export_model(const Group& world, const ExportOptions& options, Log& log);

void generate(const Group& world, const GenerateOptions& options, Log& log);
void embed(const Group& world, const EmbedOptions& options, Log& log);
void score(const Group& world, const ScoreOptions& options, Log& log);

}  // namespace megatrain
