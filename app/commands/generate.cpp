#include <fmt/ranges.h>

#include <nlohmann/json.hpp>

#include "app/commands/commands.hpp"
#include "app/inference/escapes.hpp"
#include "app/inference/generation_settings.hpp"
#include "app/inference/input.hpp"
#include "app/output/progress.hpp"
#include "core/inference/generator.hpp"

namespace megatrain {
namespace {

/// From records to prompts, and from their completions to lines.
class Writer {
 public:
  Writer(const InferenceJob& job, const GenerateOptions& options)
      : job_(job), options_(options), settings_(generation_settings(job, options)) {}

  const Decoding& decoding() const { return settings_.decoding; }
  bool translates() const { return job_.model.objective == Objective::seq2seq; }

  bool is_long(const InputRecord& record) const {
    const Vocabulary& table = job_.input;
    if (translates()) return table.pieces(std::ssize(record.ids)) > 1;
    return std::ssize(table.frame.before) + std::ssize(record.ids) >= table.context;
  }

  /// None for a blank line, and one for each piece of a source.
  std::vector<Prompt> prompts(const InputRecord& record) const {
    if (record.size == 0) return {};
    if (!translates()) return {limited({.number = record.number, .input = causal_input(record)})};
    const Range all{0, std::ssize(record.ids)};
    const int64_t count = job_.input.pieces(all.count);
    std::vector<Prompt> pieces;
    for (int64_t piece = 0; piece < count; ++piece) {
      pieces.push_back(limited({.number = record.number + (piece << 40),
                                .input = {start_token(job_.model.special.decoder_start)},
                                .source = job_.input.framed(record.ids, all.part(piece, count))}));
    }
    if (pieces.front().source.empty()) pieces.front().source = {start_token(job_.model.special.end)};
    return pieces;
  }

  std::string line(const InputRecord& record, std::span<const Completion> pieces) const {
    if (pieces.empty()) return options_.json ? "" : "\n";
    Completion whole{.ids = {}, .ended = true};
    for (const Completion& piece : pieces) {
      whole.ids.insert(whole.ids.end(), piece.ids.begin(), piece.ids.end());
      whole.log_likelihood += piece.log_likelihood;
      whole.ended &= piece.ended;
    }
    if (options_.json) {
      const nlohmann::ordered_json object{{"line", record.line},
                                          {"prompt", record.text},
                                          {"text", text_of(whole.ids)},
                                          {"ids", whole.ids},
                                          {"log_likelihood", static_cast<float>(whole.log_likelihood)},
                                          {"stop", whole.ended ? "end" : "length"}};
      return object.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace) + '\n';
    }
    if (!translates()) whole.ids.insert(whole.ids.begin(), record.ids.begin(), record.ids.end());
    const std::string text = text_of(std::move(whole.ids));
    return (options_.prompt && options_.samples == 1 ? text : as_one_line(text)) + '\n';
  }

 private:
  int32_t start_token(int64_t id) const {
    if (id < 0) throw InputError("{}: has no token to start a text with.", job_.saved.path().string());
    return static_cast<int32_t>(id);
  }

  bool is_end(int32_t id) const { return std::ranges::count(decoding().end_ids, id) > 0; }

  /// A prompt that fills the context loses its start, so that up to half of the context is free.
  std::vector<int32_t> causal_input(const InputRecord& record) const {
    std::span ids(record.ids);
    if (record.text.empty() && !ids.empty() && is_end(ids.back())) ids = ids.first(ids.size() - 1);  // a document's
    std::vector<int32_t> input = job_.input.frame.before;
    const int64_t room = job_.input.context - std::ssize(input);
    if (std::ssize(ids) >= room) ids = ids.last(room - std::min(settings_.most_tokens, room / 2));
    input.insert(input.end(), ids.begin(), ids.end());
    if (input.empty()) input = {start_token(job_.model.special.end)};  // which in a stream comes before a text
    return input;
  }

  Prompt limited(Prompt prompt) const {
    const int64_t given = std::ssize(prompt.input);
    prompt.most_tokens = std::min(settings_.most_tokens, job_.target.context - given);
    prompt.least_tokens = std::max(settings_.least_tokens, settings_.least_length - given);
    return prompt;
  }

  /// Of the special tokens, only the unknown one says something.
  std::string text_of(std::vector<int32_t> ids) const {
    const SharedTokenizer& tokenizer = job_.target.tokenizer;
    if (!tokenizer) return fmt::to_string(fmt::join(ids, " "));
    std::erase_if(
        ids, [&](int32_t id) { return is_end(id) || (tokenizer->is_special(id) && id != tokenizer->unknown_id()); });
    return tokenizer->decode(ids);
  }

  const InferenceJob& job_;
  const GenerateOptions& options_;
  GenerationSettings settings_;
};

}  // namespace

void generate(const Group& world, const GenerateOptions& options, Log& log) {
  check_options(options);
  const InferenceJob job(world, options.model, log);
  if (job.model.objective == Objective::masked) {
    throw InputError("{}: is a masked model, and generate needs a causal or seq2seq one. Use embed or score.",
                     job.saved.path().string());
  }
  const Writer writer(job, options);
  Input input(job, options.input,
              {.records = 1024, .keeps_blanks = true, .repeats = options.samples, .prompt = options.prompt});
  int64_t long_ones = 0;
  input.survey([&](const InputRecord& record) {
    long_ones += !writer.prompts(record).empty() && writer.is_long(record) ? 1 : 0;
  });
  job.note_long(long_ones, writer.translates() ? "such sources go through it in pieces, whose results are joined"
                                               : "it sees only the end of such prompts");

  const auto predictor = job.load();
  Generator generator(*predictor, writer.decoding());
  int64_t unfinished = 0;
  input.for_each_round("Completed", [&](const Round& round) {
    std::string lines;
    world.together([&] {
      std::vector<Prompt> prompts;
      std::vector<size_t> starts{0};
      for (const InputRecord& record : round.own) {
        std::ranges::move(writer.prompts(record), std::back_inserter(prompts));
        starts.push_back(prompts.size());
      }
      const std::vector<Completion> completions = generator.complete(prompts, round.progress);
      for (size_t i = 0; i < round.own.size(); ++i) {
        const auto pieces = std::span(completions).subspan(starts[i], starts[i + 1] - starts[i]);
        lines += writer.line(round.own[i], pieces);
        unfinished += std::ranges::all_of(pieces, &Completion::ended) ? 0 : 1;
      }
    });
    job.print(std::move(lines));
  });
  unfinished = world.all_reduce(unfinished);
  if (unfinished > 0 && !options.max_tokens)
    log.say("Note: {} reached the length limit before an end token. See --max-tokens.", counted(unfinished, "result"));
}

}  // namespace megatrain
