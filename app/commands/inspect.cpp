#include <fmt/ranges.h>

#include <cmath>

#include "app/commands/commands.hpp"
#include "core/cpu/threads.hpp"
#include "io/checkpoint/checkpoint.hpp"
#include "io/corpus/corpus.hpp"
#include "io/corpus/fasta_reader.hpp"
#include "io/hdf5.hpp"
#include "parallel/cores.hpp"

namespace megatrain {
namespace {

/// Named facts, as one JSON object or as lines for a person.
class Report {
 public:
  explicit Report(std::string_view format) : format_(format) {}

  /// `value` prints as JSON.
  template <class T>
  void add(std::string_view name, const T& value) {
    facts_.emplace_back(name, fmt::format("{}", value));
  }

  void print(bool json) const {
    json ? fmt::print(R"({{"format": "{}")", format_) : fmt::print("{:<15} {}\n", "format", format_);
    for (const auto& [name, value] : facts_)
      json ? fmt::print(R"(, "{}": {})", name, value) : fmt::print("{:<15} {}\n", name, value);
    if (json) fmt::print("}}\n");
  }

 private:
  std::string_view format_;
  std::vector<std::pair<std::string_view, std::string>> facts_;
};

using Documents = std::vector<std::vector<uint8_t>>;

Report describe_fasta(const InspectOptions& options, Log& log) {
  const Alphabet alphabet("esm");
  FastaReader reader(options.path);
  int64_t documents = 0;
  int64_t longest = 0;
  Documents ids;
  for (; const auto residues = reader.next(); ++documents) {
    longest = std::max(longest, std::ssize(*residues));
    if (options.ids) alphabet.encode(*residues, ids.emplace_back());
  }
  if (!reader.skipped().empty()) log.say("Warning: {}: skipped {}.", options.path, reader.skipped());
  Report report("fasta");
  report.add("documents", documents);
  report.add("residues", reader.residues());
  report.add("longest", longest);
  if (options.ids) report.add("ids", ids);
  return report;
}

Report describe_corpus(const InspectOptions& options) {
  const CorpusHeader header = read_corpus_header(options.path);
  Report report("megatrain corpus");
  report.add("format_version", header.format_version);
  report.add("documents", header.layout.documents);
  report.add("tokens", header.layout.tokens);
  report.add("longest", header.layout.longest);
  report.add("max_id", header.max_id);
  if (!options.ids) return report;
  const Corpus corpus(options.path, header.layout);
  Documents ids;
  for (int64_t i = 0; i < corpus.size(); ++i) ids.emplace_back(corpus.document(i).begin(), corpus.document(i).end());
  report.add("ids", ids);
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
    require_input_file(options.path);
    if (!hdf5::has_signature(options.path)) return describe_fasta(options, log).print(options.json);
    try {
      is_checkpoint = !is_corpus_file(options.path);
      if (!is_checkpoint) describe_corpus(options).print(options.json);
    } catch (const hdf5::Error& error) {
      throw InputError("{}: the file is damaged: {}.", options.path, error.what());
    }
  });
  world.broadcast(is_checkpoint);
  if (!is_checkpoint) return;
  const Report report = describe_checkpoint(world, options);
  if (world.is_root()) report.print(options.json);
}

}  // namespace megatrain
