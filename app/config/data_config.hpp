#pragma once

#include "io/corpus/text_options.hpp"
#include "io/tokenizer/tokenizer.hpp"

namespace megatrain {

/// One item of data.train, data.valid or data.test.
struct DataSource {
  fs::path path{};    ///< of a pair, the target; empty for synthetic data
  fs::path source{};  ///< of a pair only
  double weight = 0;  ///< in a list, all have one or none does

  bool is_synthetic() const { return path.empty(); }
};

struct DataConfig {
  std::vector<DataSource> train, valid, test;
  double valid_fraction = 0, test_fraction = 0;
  TokenizerSource tokenizer;
  TextOptions text;
  fs::path cache;
  bool changed_ok = false;

  // These are not keys.
  TokenizerPair tokenizers;                     ///< those that the run uses, once its data is open
  std::optional<int64_t> most_converted_bytes;  ///< see CorpusOptions
};

}  // namespace megatrain
