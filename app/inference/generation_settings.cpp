#include "app/inference/generation_settings.hpp"

#include <fmt/ranges.h>

#include "io/json.hpp"

namespace megatrain {
namespace {

using nlohmann::json;

constexpr int64_t most_count = 1 << 24;

template <class T>
void require_within(std::string_view name, const std::optional<T>& value, T least, T most) {
  if (value && !(*value >= least && *value <= most))
    throw InputError("{} {} is out of range. Give {} to {}.", name, *value, least, most);
}

bool asks_for_sampling(const GenerateOptions& options) {
  return options.temperature ? *options.temperature > 0 : options.top_k || options.top_p;
}

/// A model's generation_config.json.
class Advice {
 public:
  explicit Advice(const InferenceJob& job)
      : job_(job),
        keys_(
            parse_json_object(job.saved.generation_config(), (job.saved.path() / "generation_config.json").string())) {}

  json operator[](const char* key) const { return keys_.contains(key) ? keys_.at(key) : json(); }

  template <class T>
  std::optional<T> number(const char* key, T least, T most) const {
    const json value = (*this)[key];
    return value.is_null() ? std::nullopt : std::optional(checked(key, value, least, most));
  }

  /// One id or a list of them.
  std::vector<int32_t> ids(const char* key) const {
    std::vector<int32_t> found;
    for (const json& id : (*this)[key])
      found.push_back(static_cast<int32_t>(checked<int64_t>(key, id, 0, job_.model.vocab - 1)));
    return found;
  }

 private:
  template <class T>
  T checked(const char* key, const json& value, T least, T most) const {
    const bool is_number = std::is_integral_v<T> ? value.is_number_integer() : value.is_number();
    if (is_number && value.get<T>() >= least && value.get<T>() <= most) return value.get<T>();
    throw InputError("{}: the generation setting {} must be a number from {} to {}.", job_.saved.path().string(), key,
                     least, most);
  }

  const InferenceJob& job_;
  json keys_;
};

void note_unused(const InferenceJob& job, const Advice& advice, const GenerateOptions& options) {
  if (options.beams == 1 && !asks_for_sampling(options)) {
    if (const int64_t beams = advice.number<int64_t>("num_beams", 1, most_count).value_or(1); beams > 1)
      job.log.say("Note: decoding is greedy. This model's authors suggest --beams {}.", beams);
    if (options.seed != 1) job.log.say("Note: decoding is greedy, so --seed changes nothing. --temperature 1 samples.");
  }
  if (options.beams == 1 && options.length_penalty)
    job.log.say("Note: --length-penalty changes nothing without --beams.");
  std::vector<std::string_view> unused;
  for (const char* key : {"repetition_penalty", "encoder_repetition_penalty"}) {
    if (advice[key].is_number() && advice[key] != 1) unused.emplace_back(key);
  }
  for (const char* key : {"bad_words_ids", "suppress_tokens", "begin_suppress_tokens", "sequence_bias"}) {
    if (!advice[key].empty()) unused.emplace_back(key);
  }
  if (!unused.empty())
    job.log.say("Note: these generation settings of the model are not applied: {}.", fmt::join(unused, ", "));
}

/// A translation or a protein ends by itself, and other text may not.
int64_t default_most_tokens(const InferenceJob& job, const Advice& advice) {
  if (const auto tokens = advice.number<int64_t>("max_new_tokens", 1, most_count)) return *tokens;
  if (job.model.objective == Objective::seq2seq)
    return advice.number<int64_t>("max_length", 2, most_count).value_or(1025) - 1;
  return job.target.tokenizer && job.target.tokenizer->is_protein() ? 1024 : 100;
}

}  // namespace

void check_options(const GenerateOptions& options) {
  if (options.prompt.has_value() == !options.input.path.empty())
    throw InputError("Give one of --prompt TEXT and --input FILE.");
  require_within<int64_t>("--max-tokens", options.max_tokens, 1, most_count);
  require_within<int64_t>("--min-tokens", options.min_tokens, 0, options.max_tokens.value_or(most_count));
  require_within<int64_t>("--no-repeat", options.no_repeat, 0, most_count);
  require_within<int64_t>("--top-k", options.top_k, 0, most_count);
  require_within<int64_t>("--beams", options.beams, 1, 256);
  require_within<int64_t>("--samples", options.samples, 1, most_count);
  require_within("--temperature", options.temperature, 0.0, 1e3);
  require_within("--top-p", options.top_p, 0.0, 1.0);
  require_within("--length-penalty", options.length_penalty, -10.0, 10.0);
  if (options.beams > 1 && asks_for_sampling(options))
    throw InputError("--beams searches, and --temperature, --top-k and --top-p sample. Give one kind or the other.");
  if (options.samples > 1 && !asks_for_sampling(options))
    throw InputError("--samples {} would repeat one result. Sample with --temperature, --top-k or --top-p.",
                     options.samples);
}

GenerationSettings generation_settings(const InferenceJob& job, const GenerateOptions& options) {
  const Advice advice(job);
  note_unused(job, advice, options);
  Decoding decoding{.beams = options.beams};
  if (asks_for_sampling(options)) {
    decoding.sampling = Decoding::Sampling{std::max(options.temperature.value_or(1), 1e-6), options.top_k.value_or(0),
                                           std::max(options.top_p.value_or(1), 1e-9),
                                           RandomKey{static_cast<uint64_t>(options.seed)}.derive("generate")};
  }
  decoding.length_penalty = options.length_penalty.value_or(advice.number("length_penalty", -10.0, 10.0).value_or(1));
  if (advice["early_stopping"] == true) decoding.stop = BeamStop::at_once;
  if (advice["early_stopping"] == "never") decoding.stop = BeamStop::cannot_improve;
  const auto count = [&](const char* key) { return advice.number<int64_t>(key, 0, most_count).value_or(0); };
  decoding.no_repeat = options.no_repeat.value_or(count("no_repeat_ngram_size"));

  decoding.end_ids = advice.ids("eos_token_id");
  const int64_t end = job.model.special.end;
  if (decoding.end_ids.empty() && end >= 0 && end < job.model.vocab) decoding.end_ids = {static_cast<int32_t>(end)};
  if (const auto ids = advice.ids("forced_bos_token_id"); !ids.empty()) decoding.forced_first = ids.front();
  if (const auto ids = advice.ids("forced_eos_token_id"); !ids.empty()) decoding.forced_last = ids.front();

  const int64_t least = options.min_tokens.value_or(count("min_new_tokens"));
  return {std::move(decoding), options.max_tokens.value_or(std::max(default_most_tokens(job, advice), least)), least,
          options.min_tokens ? 0 : count("min_length")};
}

}  // namespace megatrain
