#include "app/commands/commands.hpp"
#include "app/inference/escapes.hpp"
#include "app/inference/mutation_scorer.hpp"
#include "app/inference/passes.hpp"

namespace megatrain {
namespace {

struct Likelihood {
  int64_t tokens = 0;
  double logarithm = 0;
};

std::string lines_of(std::span<const InputRecord> records, std::span<const Likelihood> likelihoods) {
  std::string lines;
  for (size_t i = 0; i < records.size(); ++i)
    lines +=
        fmt::format("{}\t{}\t{:.6f}\n", as_one_field(records[i].name), likelihoods[i].tokens, likelihoods[i].logarithm);
  return lines;
}

/// A causal model's last token is no input.
int64_t count_pieces(const InferenceJob& job, const InputRecord& record) {
  const int64_t tokens = std::ssize(record.ids);
  if (job.model.objective == Objective::causal) return ceil_div(tokens + job.input.frame_size() - 1, job.input.context);
  return std::max(job.input.pieces(tokens), job.target.pieces(std::ssize(record.target_ids)));
}

/// Every token but the first is predicted once. A long pair is cut into equally many pieces on both sides.
void add_samples(const InferenceJob& job, const InputRecord& record, FunctionRef<void(Sample)> add) {
  const int64_t pieces = count_pieces(job, record);
  const Range all{0, std::ssize(record.ids)};
  if (job.model.objective == Objective::causal) {
    const std::vector<int32_t> ids = job.input.framed(record.ids, all);
    for (int64_t piece = 0; piece < pieces; ++piece) {
      const Range part = Range{0, std::ssize(ids) - 1}.part(piece, pieces);
      add(next_token_sample(std::span(ids).subspan(part.first, part.count + 1)));
    }
    return;
  }
  for (int64_t piece = 0; piece < pieces; ++piece) {
    std::vector<int32_t> ids =
        job.target.framed(record.target_ids, Range{0, std::ssize(record.target_ids)}.part(piece, pieces));
    ids.insert(ids.begin(), static_cast<int32_t>(job.model.special.decoder_start));
    Sample sample = next_token_sample(ids);
    sample.source = job.input.framed(record.ids, all.part(piece, pieces));
    add(std::move(sample));
  }
}

/// The lines of this rank's records.
std::string likelihoods(const InferenceJob& job, Predictor& predictor, const Round& round) {
  std::vector<Likelihood> totals(round.own.size());
  job.world.together([&] {
    Batcher batcher(predictor.batch_tokens(), [&](std::span<const Sample> samples) {
      const std::vector<double> values = predictor.log_likelihoods(samples);
      for (size_t i = 0; i < samples.size(); ++i) {
        totals[samples[i].number].tokens += samples[i].targets();
        totals[samples[i].number].logarithm += values[i];
      }
      round.progress(static_cast<double>(samples.back().number + 1) / static_cast<double>(totals.size()));
    });
    for (int64_t index = 0; index < std::ssize(round.own); ++index) {
      add_samples(job, round.own[index], [&](Sample sample) {
        sample.number = index;
        batcher.add(std::move(sample));
      });
    }
    batcher.flush();
  });
  return lines_of(round.own, totals);
}

/// Each token is masked in turn, in its own piece. The lines of all records, on rank 0.
std::string pseudo_likelihoods(const InferenceJob& job, Predictor& predictor, const Round& round) {
  struct Task {
    size_t record;
    Range window;
    int64_t place;
  };
  std::vector<Task> passes;
  for (size_t index = 0; index < round.all.size(); ++index) {
    const int64_t pieces = count_pieces(job, round.all[index]);
    for (int64_t piece = 0; piece < pieces; ++piece) {
      const Range window = Range{0, std::ssize(round.all[index].ids)}.part(piece, pieces);
      for (int64_t place = window.first; place < window.end(); ++place) passes.push_back({index, window, place});
    }
  }
  const std::vector<double> values = run_passes(
      job, predictor, round, passes,
      [&](const Task& pass) { return masked_sample(job, round.all[pass.record].ids, pass.window, pass.place); },
      [&](std::span<const Sample> samples) { return predictor.log_likelihoods(samples); });
  if (!job.world.is_root()) return {};
  std::vector<Likelihood> totals(round.all.size());
  for (size_t i = 0; i < passes.size(); ++i) {
    ++totals[passes[i].record].tokens;
    totals[passes[i].record].logarithm += values[i];
  }
  return lines_of(round.all, totals);
}

void require_scorable(const InferenceJob& job, const ScoreOptions& options) {
  const ModelConfig& model = job.model;
  const std::string path = job.saved.path().string();
  job.saved.require_head("score");
  if (model.objective == Objective::masked && model.special.mask < 0)
    throw InputError("{}: has no mask token, which scoring needs. Put its tokenizer's files beside its weights.", path);
  if (model.objective == Objective::seq2seq && (model.special.decoder_start < 0 || model.special.end < 0))
    throw InputError("{}: lacks the tokens that start and end a target, which scoring needs.", path);
  if (model.objective != Objective::seq2seq && options.targets)
    throw InputError("{}: is not a seq2seq model, so it takes no --targets.", path);
}

}  // namespace

void score(const Group& world, const ScoreOptions& options, Log& log) {
  if (options.mutations && options.scan) throw InputError("Give one of --mutations FILE and --scan.");
  const InferenceJob job(world, options.model, log);
  require_scorable(job, options);
  const bool masked = job.model.objective == Objective::masked;
  std::optional<MutationScorer> mutations;
  if (options.mutations || options.scan) mutations.emplace(job, options.mutations);

  Reading reading{.pairs = job.model.objective == Objective::seq2seq, .targets = options.targets};
  if (masked) reading = {.bytes = 1 << 13, .records = 256};
  Input input(job, options.input, mutations ? mutations->reading() : reading);
  int64_t long_ones = 0;
  input.survey([&](const InputRecord& record) {
    if (mutations) mutations->check(input, record);
    long_ones += (mutations ? job.input.pieces(std::ssize(record.ids)) : count_pieces(job, record)) > 1 ? 1 : 0;
  });
  job.note_long(long_ones,
                mutations ? "each mutation is scored in a window around it" : "each is scored whole, in pieces");

  const auto predictor = masked || mutations ? job.load() : job.load(input.own_tokens());
  const std::string_view columns = mutations ? "mutation\tscore"
                                   : masked  ? "tokens\tpseudo_log_likelihood"
                                             : "tokens\tlog_likelihood";
  job.print(world.is_root() ? fmt::format("name\t{}\n", columns) : "");
  input.for_each_round("Scored", [&](const Round& round) {
    if (!masked && !mutations) return job.print(likelihoods(job, *predictor, round));
    for (InputRecord& record : round.all) input.encode(record);
    job.print(mutations ? mutations->score(*predictor, round) : pseudo_likelihoods(job, *predictor, round));
  });
}

}  // namespace megatrain
