#include <fmt/ranges.h>

#include <cmath>

#include "app/commands/commands.hpp"
#include "core/cpu/threads.hpp"
#include "io/checkpoint/checkpoint.hpp"
#include "io/checkpoint/checkpoint_folder.hpp"
#include "io/corpus/convert/block_encoder.hpp"
#include "io/corpus/convert/conversion.hpp"
#include "io/corpus/open_corpus.hpp"
#include "io/corpus/parse/text.hpp"
#include "io/hdf5.hpp"
#include "parallel/cores.hpp"

namespace megatrain {
namespace {

/// Named facts, as one JSON object or as lines for a person.
class Report {
 public:
  explicit Report(std::string_view format) { add_name("format", format); }

  /// `value` prints as JSON.
  template <class T>
  void add(std::string_view name, const T& value) {
    facts_.push_back({std::string(name), fmt::format("{}", value), ""});
  }
  /// `value` is a string that needs no escapes.
  void add_name(std::string_view name, std::string_view value) {
    facts_.push_back({std::string(name), std::string(value), "\""});
  }

  void print(bool json) const {
    std::string_view before = "{";
    for (const auto& [name, value, quote] : facts_) {
      json ? fmt::print(R"({0}"{1}": {3}{2}{3})", std::exchange(before, ", "), name, value, quote)
           : fmt::print("{:<15} {}\n", name, value);
    }
    if (json) fmt::print("}}\n");
  }

 private:
  struct Fact {
    std::string name, value;
    std::string_view quote;
  };
  std::vector<Fact> facts_;
};

/// The counts of documents that are read one piece at a time.
class Census {
 public:
  explicit Census(bool keeps_ids) : keeps_ids_(keeps_ids) {}

  void add(std::span<const int32_t> ids) {
    for (const int32_t id : ids) max_id_ = std::max(max_id_, id);
    if (keeps_ids_) fmt::format_to(std::back_inserter(ids_), "{}{}", length_ > 0 ? ", " : "", fmt::join(ids, ", "));
    length_ += std::ssize(ids);
  }
  void end_document() {
    ++documents_;
    tokens_ += length_;
    longest_ = std::max(longest_, std::exchange(length_, 0));
    if (keeps_ids_) ids_ += "], [";
  }

  int64_t tokens() const { return tokens_; }
  void add_to(Report& report, const std::string& prefix = "") const {
    report.add(prefix + "documents", documents_);
    report.add(prefix + "tokens", tokens_);
    report.add(prefix + "longest", longest_);
    report.add(prefix + "max_id", max_id_);
    if (keeps_ids_)
      report.add(prefix + "ids",
                 documents_ == 0 ? "[]" : fmt::format("[[{}]", std::string_view(ids_).substr(0, ids_.size() - 3)));
  }

 private:
  bool keeps_ids_;
  int64_t documents_ = 0, tokens_ = 0, longest_ = 0, length_ = 0;
  int32_t max_id_ = -1;
  std::string ids_;
};

/// It converts them as `prepare` would, and keeps nothing.
void describe_inputs(const CorpusFiles& files, const Syntax& syntax, const Tokenizer* tokenizer, bool ids,
                     Report& report, Log& log) {
  BlockEncoder encoder(syntax, tokenizer);
  Census census(ids);
  Skipped skipped;
  for (const fs::path& path : files.paths) {
    for_each_block(path, syntax, [&](const FileBlock& block) {
      encoder.encode(block, skipped, [&](std::span<const int32_t> document) {
        census.add(document);
        census.end_document();
      });
    });
  }
  const std::string first = files.paths.front();
  if (census.tokens() == 0) throw InputError("{}", describe_emptiness(first, syntax.format));
  if (const std::string words = describe(skipped, syntax.format); !words.empty())
    log.say("Warning: {}: skipped {}.", first, words);
  if (tokenizer != nullptr) report.add_name("tokenizer", tokenizer->name());
  if (syntax.proteins) report.add("residues", census.tokens());
  census.add_to(report);
}

/// Reads every entry of the index and every id.
Census read_whole(const Corpus& corpus, SharedTokenizer tokenizer, bool keeps_ids) {
  if (!tokenizer && !corpus.tokenizer().empty())
    tokenizer = tokenizer_from_description(corpus.tokenizer(), corpus.name());
  const int64_t vocabulary = tokenizer ? tokenizer->size() : corpus.facts().vocabulary;
  constexpr int64_t step = 1 << 16;
  Census census(keeps_ids);
  std::vector<int32_t> ids;
  std::vector<bool> is_ordered(corpus.size());
  for (int64_t index = 0; index < corpus.size(); ++index, census.end_document()) {
    const Range range = corpus.verified_document(index);
    for (int64_t piece = 0; piece * step < range.count; ++piece) {
      ids.resize(range.chunk(piece, step).count);
      corpus.read(range.chunk(piece, step).first, ids);
      const auto [least, most] = std::ranges::minmax(ids);
      if (least < 0) throw InputError("{}: {} cannot be a token id.", corpus.where(index), least);
      if (vocabulary >= 0 && most >= vocabulary)
        throw InputError("{}: id {} is past the vocabulary of {}.", corpus.where(index), most, vocabulary);
      census.add(ids);
    }
    const int64_t ordered = corpus.in_hash_order(index);
    if (is_ordered[ordered]) throw InputError("{}: /hash_order has it twice.", corpus.where(ordered));
    is_ordered[ordered] = true;
  }
  return census;
}

void add_corpus(const Group& world, std::span<const fs::path> names, const SharedTokenizer& tokenizer, bool ids,
                const std::string& prefix, Report& report) {
  const auto corpus = open_corpus(world, names, {.tokenizer = tokenizer}, [](double) {});
  world.on_root([&] { read_whole(*corpus, tokenizer, ids).add_to(report, prefix); });
}

/// The training split's target side has the plain names.
Report describe_folder(const Group& world, const FairseqFolder& folder, bool ids) {
  Report report(name_of(CorpusFormat::fairseq));
  const auto add_side = [&](const FairseqFolder::Side& side, const std::string& prefix) {
    const SharedTokenizer dictionary = side.dictionary.empty() ? nullptr : load_tokenizer(world, {side.dictionary});
    if (dictionary) report.add(prefix + "vocabulary", dictionary->size());
    for (const auto& [split, shards] : {std::pair("", side.train), {"valid_", side.valid}, {"test_", side.test}}) {
      if (!shards.empty()) add_corpus(world, shards, dictionary, ids, split + prefix, report);
    }
  };
  add_side(folder.target, "");
  if (folder.source) add_side(*folder.source, "source_");
  return report;
}

Report describe_corpus(const Group& world, const InspectOptions& options, Log& log) {
  std::optional<FairseqFolder> folder;
  world.together([&] { folder = find_fairseq_folder(options.path); });
  if (folder) return describe_folder(world, *folder, options.ids);

  const CorpusFiles files = find_corpus(world, std::vector<fs::path>{options.path});
  SharedTokenizer tokenizer = options.reading.load_tokenizer_for(world, files.format);
  if (!tokenizer && is_text(files.format)) tokenizer = load_tokenizer(world, {"bytes"});
  const Syntax syntax = syntax_for(files, tokenizer.get(), options.reading.text());
  Report report(name_of(syntax.format));
  world.on_root([&] {
    if (files.paths.size() > 1) report.add("files", files.paths.size());
    if (is_converted(files.format)) describe_inputs(files, syntax, tokenizer.get(), options.ids, report, log);
    if (files.format == CorpusFormat::prepared)
      report.add("format_version", read_corpus_header(files.paths.front()).format_version);
  });
  if (!is_converted(files.format)) add_corpus(world, files.paths, tokenizer, options.ids, "", report);
  return report;
}

Report describe_checkpoint(const Group& world, const InspectOptions& options) {
  if (options.ids) throw InputError("{}: is a checkpoint, and --ids is for a corpus.", options.path);
  const Threads threads(share_cores(world.node()).threads);
  const RunState state = read_run_state(world, options.path);
  verify_checkpoint(world, options.path);
  Report report("megatrain checkpoint");
  report.add("format_version", checkpoint_version);
  report.add("step", state.step);
  report.add("samples", state.samples);
  report.add("parameters", state.parameters);
  if (std::isfinite(state.valid_loss)) report.add("valid_loss", state.valid_loss);
  return report;
}

}  // namespace

void inspect(const Group& world, const InspectOptions& options, Log& log) {
  bool is_checkpoint = false;
  world.on_root([&] {
    std::error_code ignored;  // it may be a prefix or a glob
    if (fs::is_directory(options.path, ignored)) {
      if (const auto saved = CheckpointFolder(options.path).candidates(); !saved.empty())
        throw InputError("{}: is a run folder. Name one of its checkpoints, such as {}.", options.path,
                         saved.front().string());
    }
    is_checkpoint = fs::is_regular_file(options.path, ignored) && hdf5::has_signature(options.path) &&
                    !is_corpus_file(options.path);
  });
  world.broadcast(is_checkpoint);
  const Report report = is_checkpoint ? describe_checkpoint(world, options) : describe_corpus(world, options, log);
  if (world.is_root()) report.print(options.json);
}

}  // namespace megatrain
