#include "app/run/run_data.hpp"

#include <cmath>

#include "app/output/progress.hpp"
#include "io/corpus/open_corpus.hpp"

namespace megatrain {
namespace {

constexpr double most_default_validation = 10000;

}  // namespace

RunData::RunData(const Group& world, Config& config, Log& log)
    : alphabet_(config.data.tokenizer), sampling_(config.sampling), seed_{static_cast<uint64_t>(config.run.seed)} {
  Config::Data& data = config.data;
  const auto open = [&](const fs::path& file) {
    ProgressBar bar(log);
    const std::string task = "reading " + file.filename().string();
    auto corpus = open_corpus(world, std::span(&file, 1), {std::make_shared<Alphabet>(alphabet_), {}, data.cache},
                              [&](double done) { bar.show(done, done, task); });
    if (!corpus->skipped().empty()) log.say("Warning: {}: skipped {}.", file.string(), corpus->skipped());
    return DocumentSet::whole(*corpora_.emplace_back(std::move(corpus)));
  };
  train_ = open(data.train);
  const auto all = static_cast<double>(train_.size());
  if (!config.given("data.valid_fraction"))
    data.valid_fraction = std::min(data.valid_fraction, most_default_validation / all);
  const auto split = [&](const fs::path& file, double fraction) {
    if (!file.empty()) return open(file);
    return train_.hold_out(fraction == 0 ? 0 : std::max<int64_t>(std::llround(fraction * all), 1));
  };
  valid_ = split(data.valid, data.valid_fraction);
  test_ = split(data.test, data.test_fraction);
  if (train_.size() == 0) {
    throw InputError(
        "{}: the training split is empty, as all {} of the file's proteins are held out or repeat one that is.\n"
        "Lower data.valid_fraction or data.test_fraction; 0 turns a split off.",
        data.train.string(), all);
  }
  for (const DocumentSet& set : {train_, valid_, test_}) samplers_.emplace_back(set, alphabet_, sampling_, seed_);
}

void RunData::say_summary(Log& log, const Config& config) const {
  log.say("data       {}: {} to train on, {} to validate, {} to test", config.data.train.filename().string(),
          counted(train_.size(), "protein"), fmt::group_digits(valid_.size()), fmt::group_digits(test_.size()));
  log.say("cropped    {} longer than {} residues",
          counted(train_.count_longer_than(sampling_.most_residues()), "protein"),
          fmt::group_digits(sampling_.most_residues()));
}

void RunData::describe(RunState& state) const {
  state.tokenizer = alphabet_.description();
  state.data_fingerprint = fingerprint();
}

int64_t RunData::longest_sample() const {
  int64_t residues = 0;
  for (const auto& corpus : corpora_) residues = std::max(residues, corpus->facts().longest);
  return std::min(residues + 2, sampling_.seq_len);
}

std::string RunData::fingerprint() const {
  const auto describe = [](const DocumentSet& set) {
    return set.size() == 0 ? "none" : fmt::format("{} of {:016x}", set.size(), set.corpus->facts().fingerprint);
  };
  return fmt::format("train {}, valid {}, test {}", describe(train_), describe(valid_), describe(test_));
}

}  // namespace megatrain
