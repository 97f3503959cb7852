#include "app/commands/scale.hpp"

#include <charconv>
#include <cmath>
#include <numeric>
#include <set>

#include "app/config/resolve.hpp"
#include "app/output/progress.hpp"
#include "app/scale/study.hpp"
#include "core/cpu/threads.hpp"
#include "parallel/cores.hpp"

namespace megatrain {
namespace {

constexpr int64_t most_steps = 1'000'000;

void require_sound(const ScaleOptions& options) {
  if (options.steps < 1 || options.steps > most_steps)
    throw InputError("--steps {} is not from 1 to {}.", options.steps, fmt::group_digits(most_steps));
  if (options.warmup < 0 || options.warmup > most_steps)
    throw InputError("--warmup {} is not from 0 to {}.", options.warmup, fmt::group_digits(most_steps));
  if (!(options.longest_step > 0))
    throw InputError("--longest-step {} is not a positive number of seconds.", options.longest_step);
}

std::set<int> parse_counts(const std::string& list, int most) {
  std::set<int> counts;
  for (size_t first = 0, end = 0; first <= list.size(); first = end + 1) {
    end = std::min(list.find(',', first), list.size());
    int count = 0;
    const auto [last, error] = std::from_chars(list.data() + first, list.data() + end, count);
    if (last != list.data() + end || count < 1 || count > most) {
      throw InputError("--ranks {}: each count must be from 1 to this launch's {}. Write them as in 1,2,4.", list,
                       counted(most, "rank"));
    }
    counts.insert(count);
  }
  return counts;
}

/// The fewest ranks that the layout takes, doubled again and again, and then all.
std::set<int> default_counts(const Config& config, int most) {
  std::set<int> counts{most};
  const int64_t fewest = config.auto_layout ? 1 : config.parallel.tensor * config.parallel.pipeline;
  for (int64_t count = fewest; count < most; count *= 2) counts.insert(static_cast<int>(count));
  return counts;
}

/// ZeRO's groups shrink where the data ranks no longer fill them.
Config on_ranks(Config config, int ranks, int64_t sequences) {
  config.batch.sequences = sequences;
  Layout& layout = config.parallel;
  if (layout.zero_shards > 0) layout.zero_shards = std::gcd(layout.zero_shards, layout.data_ranks(ranks));
  return config;
}

/// Runs trials on the first ranks of a job, while the others sleep.
class Trials : Immovable {
 public:
  Trials(const Group& world, const Config& config, const ScaleOptions& options, Log& log)
      : world_(world),
        config_(config),
        options_(options),
        log_(log),
        watch_(world, config, status_, log),
        sleepers_(world.for_background()),
        threads_(share_cores(world.node()).threads) {}

  /// All ranks call this together, and rank 0 gets the figures.
  const Trial& at(int ranks, int64_t sequences) {
    const auto [entry, is_new] = done_.try_emplace({ranks, sequences});
    Trial& trial = entry->second;
    if (!is_new) return trial;
    trial = run(ranks, sequences);
    has_timed_ = has_timed_ || trial.is_timed();
    world_.broadcast(has_timed_);
    log_.say("{}, {}: {}", counted(ranks, "rank"), counted(sequences, "sequence"),
             trial.is_timed() ? fmt::format("{:.3g}s a step", trial.time.seconds) : "skipped. " + trial.skipped);
    return trial;
  }

  bool has_timed() const { return has_timed_; }

 private:
  Trial run(int ranks, int64_t sequences) {
    const bool takes_part = world_.rank() < ranks;
    const Group part = world_.split(takes_part ? 0 : 1);
    ScaleOptions options = options_;
    if (!has_timed_) options.longest_step = std::numeric_limits<double>::infinity();
    Log silent(false);  // the first job has said what there is to say of the data and the device
    Trial trial;
    std::exception_ptr shared;  // any other error is one rank's, whose peers would never come to the meeting below
    try {
      if (takes_part)
        trial = run_trial(part, on_ranks(config_, ranks, sequences), options, watch_, done_.size() > 1 ? silent : log_);
    } catch (const InputError&) {
      shared = std::current_exception();
    } catch (const SharedFailure&) {
      shared = std::current_exception();
    }
    const Waiting waiting(world_, "the end of a trial");
    sleepers_.together([&] {
      if (shared) std::rethrow_exception(shared);
    });
    return trial;
  }

  const Group& world_;
  const Config& config_;
  const ScaleOptions& options_;
  Log& log_;
  RunStatus status_;
  JobWatch watch_;
  Group sleepers_;
  Threads threads_;  ///< as many as a rank has in the whole job
  std::map<std::pair<int, int64_t>, Trial> done_;
  bool has_timed_ = false;
};

std::vector<Study> list_studies(const ScaleOptions& options, int64_t sequences, int ranks) {
  std::vector<Study> studies;
  if (options.study != "weak")
    studies.push_back({"strong", fmt::format("Strong scaling: {} a step", counted(sequences, "sequence"))});
  if (options.study != "strong") {
    const double each = static_cast<double>(sequences) / ranks;
    studies.push_back({"weak", fmt::format("Weak scaling: {:.4g} sequence{} a rank", each, each == 1 ? "" : "s")});
  }
  return studies;
}

}  // namespace

void scale(const Group& world, const ConfigSource& source, const ScaleOptions& options, Log& log) {
  require_sound(options);
  const Config config = load_config(world, source);
  const std::set<int> counts =
      options.ranks.empty() ? default_counts(config, world.size()) : parse_counts(options.ranks, world.size());
  const int most = *counts.rbegin();
  const int64_t sequences = config.batch.sequences;
  for (const int ranks : counts) {
    if (!config.auto_layout) require_layout(ranks == world.size() ? config : on_ranks(config, ranks, sequences), ranks);
  }
  const fs::path folder = options.output.empty() ? config.run.dir : fs::path(options.output);
  world.on_root([&] { require_writable_folder(folder, "the study's folder"); });

  // The most ranks come first and the files are always up to date, so a job that runs out of time loses least.
  Trials trials(world, config, options, log);
  std::vector<Study> studies = list_studies(options, sequences, most);
  for (auto ranks = counts.rbegin(); ranks != counts.rend(); ++ranks) {
    for (Study& study : studies) {
      const int64_t own = study.name == "weak" ? ceil_div(sequences * *ranks, most) : sequences;
      study.trials.insert(study.trials.begin(), trials.at(*ranks, own));
      if (!trials.has_timed()) continue;
      world.on_root([&] {
        replace_file(folder / "scaling.csv", as_csv(studies));
        replace_file(folder / "scaling.svg", as_svg(studies));
      });
    }
  }
  if (!trials.has_timed())
    throw InputError("{}: fits in memory on none of these counts of ranks. See megatrain plan.", config.file);
  if (world.is_root()) fmt::print("{}", as_table(studies));
  log.say("Wrote scaling.csv and scaling.svg in {}.", folder.string());
}

}  // namespace megatrain
