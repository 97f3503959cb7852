#include <set>

#include "app/config/idle_keys.hpp"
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

void RunData::say_idle_keys(Log& log, const Config& config) const {
  std::set<CorpusFormat> formats;
  for (const DataInput& input : inputs_) {
    for (const InputSide& side : input.sides) {
      if (!input.is_synthetic()) formats.insert(side.preview.format);
    }
  }
  std::set<Source::Kind> kinds;
  for (const SplitData& split : splits_) {
    for (const Part& part : split.parts) kinds.insert(part.source.kind());
  }

  using enum Source::Kind;
  IdleKeys idle;
  idle.add_if(kinds.contains(pairs) && config.data.text.documents != DocumentUnit::line, {"data.documents"},
              "a pair is a line of each side");
  idle.add_if(!formats.contains(CorpusFormat::text), {"data.documents"}, "no input is plain text");
  idle.add_if(!formats.contains(CorpusFormat::json_lines), {"data.field"}, "no input is JSON lines");
  idle.add_if(kinds == std::set{records}, {"data.samples"}, "a TFRecord is always one sample");
  idle.add_if(!kinds.contains(windows) && !kinds.contains(records), {"data.isolate_documents"},
              "each sample is one document");
  idle.add_if(config.data.valid_fraction > 0 && !splits_[valid_split].is_held_out, {"data.valid_fraction"},
              "the data has its own valid split");
  idle.add_if(!splits_[test_split].is_held_out, {"data.test_fraction"}, "the data has its own test split");
  idle.add_if(valid().size() == 0, {"eval.every", "eval.samples"}, "there is nothing to validate on");

  const SharedTokenizer& tokenizer = config.data.tokenizers.target;
  const SpecialIds& ids = config.model.special;
  const SpecialIds usual = tokenizer ? tokenizer->special() : SpecialIds{};
  const Frame frame = tokenizer ? tokenizer->frame() : Frame{};
  const Objective objective = config.model.objective;
  idle.add_if(objective != Objective::masked && ids.mask != usual.mask, {"model.special.mask"}, "nothing is masked");
  idle.add_if(!frame.before.empty() && ids.begin != usual.begin, {"model.special.begin"},
              "the tokenizer begins each document with its own");
  idle.add_if(objective != Objective::causal && !frame.after.empty() && ids.end != usual.end, {"model.special.end"},
              "the tokenizer ends each document with its own");
  for (const std::string& note : note_idle_keys(config, idle)) log.say("{}", note);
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
