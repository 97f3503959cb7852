#pragma once

#include "app/config/config.hpp"
#include "io/corpus/open_corpus.hpp"

namespace megatrain {

enum DataSplit : uint8_t { train_split, valid_split, test_split };
constexpr std::array<std::string_view, 3> split_names{"train", "valid", "test"};

/// The files of one corpus, looked at and not yet opened.
struct InputSide {
  std::vector<fs::path> names{};  ///< none for synthetic data
  fs::path dictionary{};          ///< fairseq's, or empty
  CorpusPreview preview{};
};

/// One corpus or one pair, for one split.
struct DataInput {
  DataSplit split = train_split;
  size_t item = 0;  ///< its place in the list that names it, which is data.train for a fairseq folder's own splits
  std::string name{};
  double weight = 0;
  std::vector<InputSide> sides{};  ///< the target, then a pair's source

  bool is_synthetic() const { return sides[0].names.empty(); }
};

/// All that a config's data keys name, with the training split's first. Throws an InputError for an input that cannot
/// serve the model's objective.
std::vector<DataInput> find_inputs(const Group& world, const Config& config);

}  // namespace megatrain
