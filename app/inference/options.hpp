#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "app/command_line.hpp"
#include "app/commands/reading_options.hpp"

// The command lines of generate, embed and score, as typed.
namespace megatrain {

struct ModelOptions {
  std::string path;
  std::string device = "auto", precision = "auto";
  std::optional<int64_t> context;
};

struct InputOptions {
  std::string path;
  ReadingOptions reading{.tokenizer = "", .merges = "", .documents = "line"};
};

struct GenerateOptions {
  ModelOptions model;
  InputOptions input;
  std::optional<std::string> prompt;
  std::optional<int64_t> max_tokens, min_tokens, no_repeat, top_k;
  std::optional<double> temperature, top_p, length_penalty;
  int64_t beams = 1, samples = 1, seed = 1;
  bool json = false;
};

struct EmbedOptions {
  ModelOptions model;
  InputOptions input;
  std::string output;
  std::string pool = "mean", special_tokens = "auto";
  int64_t layer = -1;
};

struct ScoreOptions {
  ModelOptions model;
  InputOptions input;
  std::optional<std::string> targets, mutations;
  bool scan = false;
};

std::vector<Argument> arguments_of(GenerateOptions& options);
std::vector<Argument> arguments_of(EmbedOptions& options);
std::vector<Argument> arguments_of(ScoreOptions& options);

}  // namespace megatrain
