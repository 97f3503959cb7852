#include "app/commands/commands.hpp"
#include "app/output/progress.hpp"
#include "app/run/run_data.hpp"
#include "core/cpu/threads.hpp"
#include "io/corpus/convert/conversion.hpp"
#include "io/corpus/open_corpus.hpp"
#include "io/corpus/parse/text.hpp"
#include "io/hdf5.hpp"
#include "parallel/cores.hpp"

namespace megatrain {
namespace {

void prepare_run(const Group& world, const PrepareOptions& options, Log& log) {
  if (options.reading != ReadingOptions{} || options.aligned) {
    throw InputError(
        "With a config, prepare takes its settings from there: write data.tokenizer=T, not --tokenizer T.");
  }
  Config config = load_config(world, {options.inputs.front(), {options.inputs.begin() + 1, options.inputs.end()}});
  const RunData data(world, config, log);
  world.on_root([&] { data.say_summary(log, config); });
  log.say("The data is ready. What needed converting is in {}.", config.data.cache.string());
}

void require_output(const fs::path& output, const CorpusFiles& files) {
  if (!is_converted(files.format)) {
    throw InputError("{}: is ready as it is ({}). Name it in data.train.", files.paths.front().string(),
                     name_of(files.format));
  }
  const bool may_replace =
      fs::is_regular_file(output) && (fs::is_empty(output) || (hdf5::has_signature(output) && is_corpus_file(output)));
  if (!output.has_filename() || (fs::exists(output) && !may_replace)) {
    throw InputError("{}: is not a prepared corpus, so it will not be replaced. Give --output a new FILE.h5.",
                     output.string());
  }
  const fs::path folder = fs::absolute(output).parent_path();
  require_writable_folder(folder, "the folder of --output");
  PendingFile::remove_abandoned(folder, output.filename().string());
}

void print_report(const CorpusTally& tally, CorpusFormat format) {
  const auto print = [](std::string_view name, int64_t value) {
    fmt::print("{:<10} {}\n", name, fmt::group_digits(value));
  };
  print("documents", tally.documents);
  print("tokens", tally.tokens);
  print("longest", tally.longest);
  const std::string skipped = describe(tally.skipped, format);
  fmt::print("{:<10} {}\n\n{:>26} {:>15}\n", "skipped", skipped.empty() ? "nothing" : skipped, "length in tokens",
             "documents");
  const auto shortest = std::ranges::find_if(tally.lengths, [](int64_t count) { return count > 0; });
  for (auto bits = shortest - tally.lengths.begin(); (int64_t{1} << bits) / 2 <= tally.longest; ++bits) {
    const int64_t end = int64_t{1} << bits, count = tally.lengths.at(bits);
    const std::string bar(ceil_div(30 * count, std::ranges::max(tally.lengths)), '#');
    fmt::print("{:>26} {:>15}{}{}\n", fmt::format("{} to {}", fmt::group_digits(end / 2), fmt::group_digits(end - 1)),
               fmt::group_digits(count), bar.empty() ? "" : " ", bar);
  }
}

}  // namespace

void prepare(const Group& world, const PrepareOptions& options, Log& log) {
  const Threads threads(share_cores(world.node()).threads);
  if (options.output.empty() && options.inputs.front().ends_with(".toml")) return prepare_run(world, options, log);
  if (options.output.empty()) {
    throw InputError("prepare needs --output FILE.h5, or a config: megatrain prepare CONFIG.toml.");
  }
  if (options.inputs.front().ends_with(".toml"))
    throw InputError("With a config, prepare fills data.cache, and takes no --output.");
  const Stopwatch time;
  const CorpusFiles files = find_corpus(world, std::vector<fs::path>(options.inputs.begin(), options.inputs.end()));
  const SharedTokenizer tokenizer = options.reading.load_tokenizer_for(world, files.format);
  const Syntax syntax = syntax_for(files, tokenizer.get(), options.reading.text(options.aligned));
  world.on_root([&] { require_output(options.output, files); });

  ProgressBar bar(log);
  const std::string task = "preparing " + fs::path(options.output).filename().string();
  const CorpusTally tally = convert_corpus(world, files.paths, syntax, tokenizer.get(), options.output,
                                           [&](double done) { bar.show(done, done, task); });
  log.say("Prepared {} from {} in {}.", options.output, counted(std::ssize(files.paths), "file"),
          format_duration(time.seconds()));
  if (world.is_root()) print_report(tally, syntax.format);
}

}  // namespace megatrain
