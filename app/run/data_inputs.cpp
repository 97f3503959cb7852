#include "app/run/data_inputs.hpp"

namespace megatrain {
namespace {

/// fairseq puts dict.txt beside train.idx, and dict.de.txt beside train.de-en.de.idx.
fs::path dictionary_beside(fs::path index) {
  if (index.extension() == ".idx" || index.extension() == ".bin") index.replace_extension();
  for (const std::string& language : {index.extension().string(), std::string()}) {
    fs::path dictionary = index.parent_path() / fmt::format("dict{}.txt", language);
    if (fs::exists(dictionary)) return dictionary;
  }
  return {};
}

InputSide side_of(const FairseqFolder::Side& side, DataSplit split) {
  return {split == train_split ? side.train : split == valid_split ? side.valid : side.test, side.dictionary};
}

DataInput input_of(const FairseqFolder& folder, DataInput input, DataSplit split) {
  input.split = split;
  input.sides = {side_of(folder.target, split)};
  if (folder.source) input.sides.push_back(side_of(*folder.source, split));
  return input;
}

std::vector<DataInput> list_inputs(const Config& config) {
  const DataConfig& data = config.data;
  const std::array lists{&data.train, &data.valid, &data.test};
  std::vector<DataInput> inputs;
  for (const DataSplit split : {train_split, valid_split, test_split}) {
    for (size_t item = 0; item < lists[split]->size(); ++item) {
      const DataSource& source = (*lists[split])[item];
      DataInput input{split, item, source.path.filename().string(), source.weight, {{{source.path}}}};
      if (source.is_synthetic()) {
        input.name = "synthetic";
        input.sides.assign(config.model.objective == Objective::seq2seq ? 2 : 1, {});
      } else if (!source.source.empty()) {
        input.name = fmt::format("{} to {}", source.source.filename().string(), input.name);
        input.sides.push_back({{source.source}});
      } else if (const auto folder = find_fairseq_folder(source.path)) {
        input = input_of(*folder, input, split);
        if (input.sides[0].names.empty()) {
          const std::string key = fmt::format("data.{}", split_names[split]);
          throw InputError("{}: {}: the fairseq folder {} has no {} split. Name one of its .idx files.",
                           config.where(key), key, source.path.string(), split_names[split]);
        }
        for (const DataSplit own : {valid_split, test_split}) {
          const bool is_wanted =
              split == train_split && lists[own]->empty() && (own == test_split || data.valid_fraction > 0);
          if (is_wanted && !side_of(folder->target, own).names.empty()) inputs.push_back(input_of(*folder, input, own));
        }
      }
      inputs.push_back(std::move(input));
    }
  }
  std::ranges::stable_sort(inputs, {}, &DataInput::split);
  return inputs;
}

void require_objective(const Config& config, const DataInput& input) {
  const std::string key = fmt::format("data.{}", split_names[input.split]);
  const bool wants_pairs = config.model.objective == Objective::seq2seq;
  if (wants_pairs && input.sides.size() == 1) {
    throw InputError(
        "{0}: {1}: a seq2seq model trains on pairs, and {2} has one side only. Give a fairseq folder of a language "
        "pair, or {1} = {{source = \"a.de\", target = \"a.en\"}}.",
        config.where(key), key, input.name);
  }
  if (!wants_pairs && input.sides.size() == 2) {
    throw InputError(
        "{}: {}: {} holds pairs, which a {} model cannot train on. Name one side alone, or choose a seq2seq model such "
        "as bart-base.",
        config.where(key), key, input.name, config.model.objective == Objective::masked ? "masked" : "causal");
  }
}

/// A plain list's FASTA files become one corpus, so that a protein that several hold lands on one side of a split.
std::vector<DataInput> with_proteins_joined(std::span<const DataInput> inputs) {
  const auto can_join = [](const DataInput& input) {
    return input.weight == 0 && input.sides.size() == 1 && input.sides[0].preview.format == CorpusFormat::fasta;
  };
  std::vector<DataInput> joined;
  for (const DataInput& input : inputs) {
    if (joined.empty() || joined.back().split != input.split || !can_join(joined.back()) || !can_join(input)) {
      joined.push_back(input);
      continue;
    }
    std::vector<fs::path>& names = joined.back().sides[0].names;
    names.push_back(input.sides[0].names[0]);
    joined.back().name = fmt::format("{} and {} more", names[0].filename().string(), names.size() - 1);
  }
  return joined;
}

}  // namespace

std::vector<DataInput> find_inputs(const Group& world, const Config& config) {
  std::vector<DataInput> inputs;
  world.together([&] { inputs = list_inputs(config); });
  for (DataInput& input : inputs) {
    require_objective(config, input);
    if (input.is_synthetic()) continue;
    for (InputSide& side : input.sides) {
      side.preview = preview_corpus(world, side.names);
      if (side.preview.format == CorpusFormat::fairseq && side.dictionary.empty())
        world.together([&] { side.dictionary = dictionary_beside(side.names[0]); });
    }
  }
  return with_proteins_joined(inputs);
}

}  // namespace megatrain
