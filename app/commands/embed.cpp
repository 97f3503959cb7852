#include "app/commands/commands.hpp"
#include "app/inference/embedding_file.hpp"
#include "app/inference/input.hpp"
#include "core/inference/batcher.hpp"

namespace megatrain {
namespace {

constexpr int64_t longest_name = 1024;

/// Which hidden states make up a sequence's embedding.
struct Pooling {
  const Vocabulary& table;
  int64_t layer;
  bool first_token, per_token, special_tokens;

  /// Of a sequence's tokens, those that count.
  int64_t tokens(const InputRecord& record) const {
    return std::ssize(record.ids) + (special_tokens ? table.frame_size() : 0);
  }
  int64_t output_rows(const InputRecord& record) const { return per_token ? tokens(record) : 1; }

  /// Those that count of a framed piece. The frame counts only at the ends of the whole sequence.
  Range rows(int64_t ids, bool is_first, bool is_last) const {
    const int64_t before = std::ssize(table.frame.before);
    const int64_t first = special_tokens && is_first ? 0 : before;
    return {first, before + ids + (special_tokens && is_last ? std::ssize(table.frame.after) : 0) - first};
  }
};

Pooling choose_pooling(const InferenceJob& job, const EmbedOptions& options) {
  const ModelConfig& model = job.model;
  const int64_t layers = model.objective == Objective::seq2seq ? model.encoder_layers : model.layers;
  if (options.layer > layers || options.layer < -layers - 1) {
    throw InputError("--layer {} is not in this model. Give 0, the embeddings, up to {}, or count back from -1.",
                     options.layer, layers);
  }
  if (options.pool == "cls" && model.objective == Objective::causal)
    job.log.say("Warning: in a causal model the first token sees no other, so --pool cls says little of a sequence.");
  const bool proteins = job.input.tokenizer && job.input.tokenizer->is_protein();
  return {job.input, options.layer < 0 ? layers + 1 + options.layer : options.layer, options.pool == "cls",
          options.pool == "none", options.special_tokens == "auto" ? !proteins : options.special_tokens == "keep"};
}

/// Writes the embeddings of one rank's records, from `first_row` on.
void embed_share(const Round& round, const Pooling& pooling, Predictor& predictor, EmbeddingFile& file,
                 int64_t first_row) {
  struct Piece {
    Range rows;
    float weight;  ///< of their sum, in the sequence's embedding
  };
  const int64_t width = predictor.model().hidden;
  std::vector<float> pooled(pooling.per_token ? 0 : round.own.size() * width);
  std::vector<Piece> pieces;
  size_t next_piece = 0;

  Batcher batcher(predictor.batch_tokens(), [&](std::span<const Sample> samples) {
    std::vector<Range> ranges;
    int64_t row = 0;
    for (size_t i = 0; i < samples.size(); row += samples[i++].lengths().tokens()) {
      const Range rows{row + pieces[next_piece + i].rows.first, pieces[next_piece + i].rows.count};
      if (!pooling.per_token) ranges.push_back(rows);
      for (int64_t one = rows.first; pooling.per_token && one < rows.end(); ++one) ranges.push_back({one, 1});
    }
    const std::span<const float> sums = predictor.summed_states(samples, pooling.layer, ranges);
    if (pooling.per_token) {
      file.write_embeddings(std::exchange(first_row, first_row + std::ssize(ranges)), sums);
    } else {
      for (size_t i = 0; i < sums.size(); ++i)
        pooled[samples[i / width].number * width + i % width] += pieces[next_piece + i / width].weight * sums[i];
    }
    next_piece += samples.size();
    round.progress(static_cast<double>(samples.back().number + 1) / static_cast<double>(round.own.size()));
  });

  for (int64_t index = 0; index < std::ssize(round.own); ++index) {
    const InputRecord& record = round.own[index];
    const Range all{0, std::ssize(record.ids)};
    const int64_t count = pooling.table.pieces(all.count);
    for (int64_t piece = 0; piece < count; ++piece) {
      const Range part = all.part(piece, count);
      const Range rows = pooling.first_token ? Range{0, 1} : pooling.rows(part.count, piece == 0, piece + 1 == count);
      Sample sample{.number = index, .input = pooling.table.framed(record.ids, part)};
      if (rows.count == 0 || sample.input.empty()) continue;
      pieces.push_back({rows, 1.0F / static_cast<float>(pooling.first_token ? count : pooling.tokens(record))});
      batcher.add(std::move(sample));
    }
  }
  batcher.flush();
  file.write_embeddings(first_row, pooled);
}

}  // namespace

void embed(const Group& world, const EmbedOptions& options, Log& log) {
  const InferenceJob job(world, options.model, log);
  const Pooling pooling = choose_pooling(job, options);
  Input input(job, options.input, {});
  EmbeddingFile::require_writable(world, options.output);
  int64_t long_ones = 0, rows = 0, name_bytes = 1;
  input.survey([&](const InputRecord& record) {
    if (std::ssize(record.name) > longest_name)
      throw InputError("{}: the name is longer than {} bytes. Shorten it.", input.where(record), longest_name);
    long_ones += job.input.pieces(std::ssize(record.ids)) > 1 ? 1 : 0;
    rows += pooling.output_rows(record);
    name_bytes = std::max(name_bytes, std::ssize(record.name));
  });
  job.note_long(long_ones, "each is embedded whole, in pieces");
  rows = world.all_reduce(rows);
  name_bytes = world.all_reduce(name_bytes, Reduce::max);

  const auto predictor = job.load(input.own_tokens());
  EmbeddingFile file(world, options.output,
                     {input.records(), name_bytes, rows, job.model.hidden, job.saved.path().string(), options.pool,
                      pooling.layer, pooling.special_tokens});
  int64_t sequences_done = 0, rows_done = 0;
  input.for_each_round("Embedded", [&](const Round& round) {
    std::vector<std::string_view> names;
    std::vector<int64_t> offsets;
    int64_t own_rows = 0;
    for (const InputRecord& record : round.own) {
      names.push_back(record.name);
      offsets.push_back(std::exchange(own_rows, own_rows + pooling.output_rows(record)));
    }
    const int64_t first = sequences_done + (round.own.data() - round.all.data());
    const int64_t first_row = rows_done + world.sum_before(own_rows);
    for (int64_t& offset : offsets) offset += first_row;
    world.together([&] {
      file.write_names(first, names);
      if (pooling.per_token) file.write_offsets(first, offsets);
      embed_share(round, pooling, *predictor, file, first_row);
    });
    sequences_done += std::ssize(round.all);
    rows_done += world.all_reduce(own_rows);
  });
  file.commit();
  const std::string_view what = pooling.per_token ? "each token" : pooling.first_token ? "the first token" : "the mean";
  const bool says_special = !pooling.first_token && job.input.frame_size() > 0;
  log.say("Wrote {}: {} x {} values of layer {}, {}{}.", options.output, rows, job.model.hidden, pooling.layer, what,
          !says_special            ? ""
          : pooling.special_tokens ? " with the special tokens"
                                   : " without the special tokens");
}

}  // namespace megatrain
