#include "app/output/progress.hpp"
#include "app/run/run_data.hpp"

namespace megatrain {
namespace {

constexpr int64_t most_documents_measured = 1 << 20;

bool is_fasta(const Source& source) {
  return source.kind() == Source::Kind::documents && source.stream().corpus().facts().origin == CorpusFormat::fasta;
}

std::string_view noun_of(const Source& source) {
  switch (source.kind()) {
    case Source::Kind::records: return "record";
    case Source::Kind::windows: return "window";
    case Source::Kind::pairs: return "pair";
    default: return is_fasta(source) ? "protein" : "document";
  }
}

}  // namespace

void RunData::say_summary(Log& log, const Config& config) const {
  const auto& [parts, blend, is_held_out] = splits_[train_split];
  const bool is_blend = parts.size() > 1;
  log.say("data       {}: {} to train on, {} to validate, {} to test",
          is_blend ? counted(std::ssize(parts), "source") : parts[0].input->name,
          counted(train().size(), is_blend ? "sample" : noun_of(parts[0].source)), fmt::group_digits(valid().size()),
          fmt::group_digits(test().size()));
  const double samples = config.run.epochs > 0 ? config.run.epochs * static_cast<double>(train().size())
                                               : static_cast<double>(config.run.steps * config.batch.sequences);
  for (size_t i = 0; is_blend && i < parts.size(); ++i) {
    const int64_t size = blend->source(i).size();
    log.say("           {}: {}, {:.3g}% of the samples, {:.3g} epochs", parts[i].input->name,
            counted(size, noun_of(parts[i].source)), 100 * blend->share(i),
            blend->share(i) * samples / static_cast<double>(size));
  }

  const auto& [target, source] = config.data.tokenizers;
  log.say("tokenizer  {}{}; the vocabulary has {}", target ? target->title() : "none",
          source ? fmt::format(", and {} for the source", source->title()) : "", counted(config.model.vocab, "id"));
  say_overlong(log, config, train_split);
  // Only pairs lose anything in evaluation.
  if (config.model.objective != Objective::seq2seq) return;
  for (const DataSplit split : {valid_split, test_split}) say_overlong(log, config, split);
}

void RunData::say_overlong(Log& log, const Config& config, DataSplit split) const {
  const std::vector<Part>& parts = splits_[split].parts;
  const int64_t most_tokens = config.sampling.seq_len + labeller_->lookahead();
  for (const auto& [input, source] : parts) {
    if (source.kind() == Source::Kind::windows || input->is_synthetic()) continue;
    const auto [count, is_estimate] =
        source.count_longer_than(most_tokens, most_documents_measured / std::ssize(parts));
    const std::string amount = is_estimate && count == 0
                                   ? fmt::format("few or no {}s", noun_of(source))
                                   : (is_estimate ? "about " : "") + counted(count, noun_of(source));
    const std::string of = parts.size() > 1 ? " in " + input->name : "";
    if (source.kind() != Source::Kind::pairs) {
      log.say("cropped    {} longer than {} {}{}", amount,
              fmt::group_digits(most_tokens - (is_fasta(source) ? source.stream().added() : 0)),
              is_fasta(source) ? "residues" : "tokens", of);
    } else if (count > 0 || is_estimate) {
      log.say("cut        {} of the {} split{} with a side longer than {} tokens, whose end is left out", amount,
              split_names[split], of, fmt::group_digits(most_tokens));
    }
  }
}

}  // namespace megatrain
