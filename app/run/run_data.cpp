#include "app/run/run_data.hpp"

#include <fmt/ranges.h>

#include <cmath>
#include <set>

#include "app/output/progress.hpp"
#include "io/sampling/framing.hpp"
#include "io/sampling/synthetic_corpus.hpp"

namespace megatrain {
namespace {

constexpr double most_default_validation = 10000;  // documents
constexpr int64_t tokens_a_document = 1024;        // for that limit, in a stream of few and long ones

// Of corpora that do not state their highest id, a start reads this many tokens: to check them, or to find model.vocab.
constexpr int64_t most_tokens_checked = 1 << 24;
constexpr int64_t most_tokens_searched = 1 << 28;

Source::Kind kind_of(const Config& config, const Corpus& corpus) {
  const Objective objective = config.model.objective;
  const CorpusFormat origin = corpus.facts().origin;
  SampleUnit unit = config.sampling.unit;
  if (objective == Objective::seq2seq) return Source::Kind::pairs;
  if (origin == CorpusFormat::tfrecord) return Source::Kind::records;
  if (origin == CorpusFormat::llmc && unit == SampleUnit::documents) {
    throw InputError("{}: data.samples = \"documents\", and the llm.c corpus {} has no table of them. Use \"windows\".",
                     config.where("data.samples"), corpus.name());
  }
  if (unit == SampleUnit::by_format) {
    const bool whole =
        origin == CorpusFormat::fasta || (objective == Objective::masked && origin != CorpusFormat::llmc);
    unit = whole ? SampleUnit::documents : SampleUnit::windows;
  }
  return unit == SampleUnit::windows ? Source::Kind::windows : Source::Kind::documents;
}

Frame frame_of(const Config& config, const SurveyedCorpus& opened) {
  const ModelConfig& model = config.model;
  const CorpusFacts& facts = opened.corpus->facts();
  const auto& [target, source] = config.data.tokenizers;
  Frame frame = opened.is_source && source ? training_frame(model.objective, source->special(), source.get())
                                           : training_frame(model.objective, model.special, target.get());
  if (facts.is_bare()) return frame;
  // fairseq stores </s>, and its masked task adds <s> on reading.
  if (facts.origin == CorpusFormat::fairseq && model.objective == Objective::masked) return {frame.before, {}};
  return {};
}

}  // namespace

RunData::RunData(const Group& world, Config& config, Log& log) : inputs_(find_inputs(world, config)) {
  choose_tokenizers(world, config, inputs_, log);
  tokenizers_ = config.data.tokenizers.description();
  open_corpora(world, config, log);
  resolve_vocabulary(config, corpora_, log);
  labeller_.emplace(config.model, config.data.tokenizers.target.get(), config.sampling);
  make_parts(world, config);
  hold_out(config);
  for (const DataSplit split : {train_split, valid_split, test_split}) make_blend(split, config);
}

void RunData::open_corpora(const Group& world, const Config& config, Log& log) {
  const DataConfig& data = config.data;
  const bool seeks_vocab = config.model.vocab == 0 && !data.tokenizers.target;
  int64_t budget = seeks_vocab ? most_tokens_searched : most_tokens_checked;
  for (const DataInput& input : inputs_) {
    for (size_t side = 0; side < input.sides.size() && !input.is_synthetic(); ++side) {
      CorpusOptions options{side == 0 ? data.tokenizers.target : data.tokenizers.for_source(), data.text, data.cache,
                            data.most_converted_bytes};
      options.text.aligned = input.sides.size() == 2;
      ProgressBar bar(log);
      const std::string task = "reading " + input.sides[side].names[0].filename().string();
      SurveyedCorpus opened{
          open_corpus(world, input.sides[side].names, options, [&](double done) { bar.show(done, done, task); }),
          {},
          side == 1};
      const Corpus& corpus = *opened.corpus;
      if (corpus.tokens() == 0) throw InputError("{}: holds no tokens.", corpus.name());
      if (!corpus.skipped().empty()) log.say("Warning: {}: skipped {}.", corpus.name(), corpus.skipped());
      if (opened.is_source) require_aligned(corpus, *corpora_.back().corpus);
      world.on_root([&] { opened.survey = survey(corpus, budget); });
      world.broadcast(opened.survey);
      if (corpus.facts().max_id < 0 && opened.survey.max_id >= 0) budget -= corpus.tokens();
      corpora_.push_back(std::move(opened));
    }
  }
}

TokenStream RunData::make_stream(const Group& world, const Config& config, const SurveyedCorpus& opened) {
  const ModelConfig& model = config.model;
  const int64_t seq_len = config.sampling.seq_len;
  const int64_t vocab = opened.is_source && model.source_vocab > 0 ? model.source_vocab : model.vocab;
  TokenStream stream(*opened.corpus, frame_of(config, opened), vocab, model.special.end);
  if (stream.leading() + stream.trailing() >= seq_len) {
    throw InputError("{}: data.seq_len = {} leaves no room beside the special tokens.", config.where("data.seq_len"),
                     seq_len);
  }
  // Reading finds the document to name.
  if (opened.survey.max_id >= vocab) world.on_root([&] { read_in_blocks(stream, [](std::span<const int32_t>) {}); });

  const bool is_bounded = opened.survey.longest >= 0 && kind_of(config, *opened.corpus) != Source::Kind::windows;
  int32_t& longest = opened.is_source ? longest_.source : longest_.input;
  const int64_t own = is_bounded ? labeller_->inputs(opened.survey.longest + stream.added()) : seq_len;
  longest = std::max(longest, static_cast<int32_t>(std::min(own, seq_len)));
  return stream;
}

void RunData::make_parts(const Group& world, Config& config) {
  const ModelConfig& model = config.model;
  size_t next = 0;
  std::set<SampleUnit> units;
  for (const DataInput& input : inputs_) {
    std::vector<TokenStream> streams;
    for (size_t side = 0; side < input.sides.size(); ++side) {
      if (input.is_synthetic()) {
        const RandomKey key =
            RandomKey{}.derive(fmt::format("synthetic {} {} {}", split_names[input.split], input.item, side));
        corpora_.push_back({std::make_unique<SyntheticCorpus>(
                                config.sampling.seq_len + labeller_->lookahead(),
                                side == 1 && model.source_vocab > 0 ? model.source_vocab : model.vocab, key),
                            {},
                            side == 1});
      }
      streams.push_back(make_stream(world, config, input.is_synthetic() ? corpora_.back() : corpora_[next++]));
    }
    Source::Kind kind = kind_of(config, streams[0].corpus());
    if (kind != Source::Kind::records)
      units.insert(kind == Source::Kind::windows ? SampleUnit::windows : SampleUnit::documents);
    if (kind == Source::Kind::records && input.is_synthetic()) kind = Source::Kind::documents;  // it has no delimiters
    splits_[input.split].parts.push_back(
        {&input, {kind, streams[0], streams.size() == 2 ? std::optional(streams[1]) : std::nullopt}});
  }
  if (units.size() == 1) config.sampling.unit = *units.begin();
}

void RunData::hold_out(Config& config) {
  DataConfig& data = config.data;
  std::vector<Part>& training = splits_[train_split].parts;
  if (!config.given("data.valid_fraction")) {
    int64_t documents = 0;
    for (const auto& [input, source] : training) {
      const int64_t at_least = source.kind() == Source::Kind::windows ? source.units() / tokens_a_document : 0;
      documents += std::max(source.stream().corpus().size(), at_least);
    }
    data.valid_fraction = std::min(data.valid_fraction, most_default_validation / static_cast<double>(documents));
  }

  for (auto& [input, source] : training) {
    const int64_t all = source.units();
    const int64_t fewest = source.kind() == Source::Kind::windows ? 2 : 1;
    for (const auto& [split, fraction] :
         {std::pair{valid_split, data.valid_fraction}, {test_split, data.test_fraction}}) {
      std::vector<Part>& parts = splits_[split].parts;
      const auto has_own = [item = input->item](const Part& part) { return part.input->item == item; };
      // One source too small to spare anything should not stop a blend.
      if (fraction == 0 || std::ranges::any_of(parts, has_own) || (training.size() > 1 && source.units() <= fewest))
        continue;
      parts.push_back(
          {input, source.hold_out(std::max<int64_t>(std::llround(fraction * static_cast<double>(all)), fewest))});
      splits_[split].is_held_out = true;
    }
  }
}

void RunData::make_blend(DataSplit split, const Config& config) {
  const RandomKey seed{static_cast<uint64_t>(config.run.seed)};
  std::vector<Part> kept;
  std::vector<std::unique_ptr<Sampler>> samplers;
  std::vector<double> weights;
  for (const Part& part : splits_[split].parts) {
    const RandomKey key = kept.empty() ? seed : seed.derive(fmt::format("source {}", kept.size()));
    auto sampler =
        part.source.sampler(*labeller_, config.sampling, split == train_split ? std::optional(key) : std::nullopt);
    if (sampler->size() == 0 && split == train_split) {
      const Corpus& corpus = part.source.stream().corpus();
      const bool is_one_text = corpus.size() == 1 && corpus.facts().origin == CorpusFormat::text;
      throw InputError(
          "{}: the training split is empty. Of its {}, each is too short, is held out, or repeats one that is.\n"
          "Lower data.valid_fraction or data.test_fraction; 0 turns a split off.{}",
          corpus.name(), counted(corpus.size(), "document"),
          is_one_text ? " If each line is a document, set data.documents = \"line\"." : "");
    }
    if (sampler->size() == 0) continue;
    kept.push_back(part);
    samplers.push_back(std::move(sampler));
    if (part.input->weight > 0) weights.push_back(part.input->weight);
  }
  splits_[split].parts = std::move(kept);
  splits_[split].blend.emplace(std::move(samplers), weights, config.sampling.shuffle);
}

void RunData::describe(RunState& state) const {
  state.tokenizer = tokenizers_;
  state.data_fingerprint = fingerprint();
}

std::string RunData::fingerprint() const {
  std::vector<std::string> splits;
  for (const DataSplit split : {train_split, valid_split, test_split}) {
    const auto& [parts, blend, is_held_out] = splits_[split];
    std::vector<std::string> sources;
    for (size_t i = 0; i < parts.size(); ++i) {
      const bool is_weighted = parts.size() > 1 && parts[i].input->weight > 0;
      sources.push_back(parts[i].source.fingerprint() +
                        (is_weighted ? fmt::format(" at {:.9g}", blend->share(i)) : ""));
    }
    splits.push_back(
        fmt::format("{} {}{}", split_names[split], fmt::join(sources, " + "), parts.empty() ? "none" : ""));
  }
  return fmt::to_string(fmt::join(splits, ", "));
}

}  // namespace megatrain
