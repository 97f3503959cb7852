#include "app/run/vocabulary.hpp"

#include <set>

#include "app/run/saved_model.hpp"
#include "core/model/limits.hpp"
#include "io/corpus/text_records.hpp"

namespace megatrain {
namespace {

constexpr int64_t gpt2_end = 50256;

/// One side's tokenizer, and who asked for it.
class Choice {
 public:
  const SharedTokenizer& tokenizer() const { return tokenizer_; }
  uint64_t fingerprint() const { return fingerprint_; }

  void offer(const SharedTokenizer& other, const std::string& origin) {
    if (!other) return;
    const uint64_t fingerprint = other->fingerprint();
    if (!tokenizer_) {
      tokenizer_ = other;
      origin_ = origin;
      fingerprint_ = fingerprint;
    }
    if (fingerprint == fingerprint_) return;
    throw InputError(
        "The tokenizers differ: {} has {} ({:016x}), and {} has {} ({:016x}).\nThe same id would stand for different "
        "tokens. Use data and a model that share one tokenizer.",
        origin_, tokenizer_->title(), fingerprint_, origin, other->title(), fingerprint);
  }

 private:
  SharedTokenizer tokenizer_;
  std::string origin_;
  uint64_t fingerprint_ = 0;
};

const InputSide* find_side(std::span<const DataInput> inputs, bool (*is_wanted)(CorpusFormat)) {
  for (const DataInput& input : inputs) {
    for (const InputSide& side : input.sides) {
      if (!side.names.empty() && is_wanted(side.preview.format)) return &side;
    }
  }
  return nullptr;
}

/// Plain text may have been meant as FASTA, so the message also says why it is not that.
[[noreturn]] void refuse_without_tokenizer(const InputSide& text) {
  const fs::path file = find_corpus(text.names).paths.front();
  std::string diagnosis;
  try {
    if (text.preview.format == CorpusFormat::text) read_text_records(file, {}, true, [](const TextRecord&) {});
  } catch (const InputError& error) {
    diagnosis = fmt::format("\nIf it is meant as proteins: {}", error.what());
  }
  throw InputError(
      "{} is text, which needs a tokenizer. Set data.tokenizer to \"bytes\", or to a tokenizer's file or folder.{}",
      file.string(), diagnosis);
}

/// One that is not supported does no harm unless there is text for it to encode.
TokenizerPair tokenizers_of_start(const Config& config, bool has_text, Log& log) {
  try {
    return config.start ? config.start->tokenizers() : TokenizerPair{};
  } catch (const InputError& error) {
    if (has_text && config.data.tokenizer.empty()) throw;
    log.say("Warning: the data is not checked against the model's tokenizer. {}", error.what());
    return {};
  }
}

/// That of each family's published models, for synthetic data.
int64_t usual_vocab(Family family) {
  switch (family) {
    case Family::esm: return 33;
    case Family::bert: return 30522;
    case Family::roberta:
    case Family::bart: return 50265;
    case Family::llama: return 128256;
    default: return gpt2_end + 1;
  }
}

/// The ids that one token table must hold, going by the corpora that index it.
int64_t ids_needed(const Config& config, std::span<const SurveyedCorpus> corpora) {
  if (corpora.empty()) return usual_vocab(config.model.family);
  const SpecialIds& special = config.model.special;
  int64_t needed = std::max({special.begin, special.end, special.pad, special.mask, special.decoder_start}) + 1;
  for (const auto& [corpus, survey, is_source] : corpora) {
    if (is_source && config.model.source_vocab > 0) continue;
    const int64_t implied = corpus->facts().vocabulary;
    if (implied < 0 && survey.max_id < 0) {
      throw InputError(
          "{}: {} holds ids without a tokenizer, and is too large to search for the highest. Set model.vocab or "
          "data.tokenizer.",
          config.file, corpus->name());
    }
    needed = std::max(needed, implied >= 0 ? implied : survey.max_id + 1);
  }
  return std::min(needed, most_vocab - 1);
}

/// What corpora of ids say of the special ones, where no tokenizer does.
SpecialIds implied_special(std::span<const SurveyedCorpus> corpora) {
  for (const auto& [corpus, survey, is_source] : corpora) {
    const CorpusFacts& facts = corpus->facts();
    if (is_source) continue;
    if (facts.origin == CorpusFormat::fairseq) return {.begin = 0, .end = facts.delimiter, .pad = 1};
    if (facts.origin == CorpusFormat::tfrecord && survey.max_id >= gpt2_end) return {.end = gpt2_end};
    if (const int64_t end = std::max(facts.delimiter, survey.last_id); end >= 0) return {.end = end};
  }
  return {};
}

void fill_in_special(Config& config, const SpecialIds& found) {
  const int64_t vocab = config.model.vocab > 0 ? config.model.vocab : most_vocab;
  for (const auto role : {&SpecialIds::begin, &SpecialIds::end, &SpecialIds::pad, &SpecialIds::mask}) {
    int64_t& id = config.model.special.*role;
    const bool shapes_start = role == &SpecialIds::pad && config.start;  // its row would stop learning
    if (id < 0 && found.*role < vocab && !shapes_start) id = found.*role;
  }
}

void require_room(const Config& config, const std::string& key, int64_t rows, const Tokenizer& tokenizer) {
  // A published model may lack rows for special tokens that it never sees, as bart-large-cnn does for <mask>.
  const Frame& frame = tokenizer.frame();
  const auto is_spare = [&](int32_t id) {
    return tokenizer.is_special(id) && std::ranges::count(frame.before, id) + std::ranges::count(frame.after, id) == 0;
  };
  int32_t needed = tokenizer.size();
  while (config.start && is_spare(needed - 1)) --needed;
  if (rows >= needed) return;
  throw InputError("{}: {} = {} is less than the {} tokens of {}.", config.where(key), key, rows, tokenizer.size(),
                   tokenizer.title());
}

void require_special(const Config& config, bool has_documents) {
  const ModelConfig& model = config.model;
  const SpecialIds& special = model.special;
  if (!config.sampling.document_ends && special.end < 0 && has_documents) {
    throw InputError(
        "{}: objective.document_ends = false, and neither the data nor a tokenizer says which id ends a document. Set "
        "model.special.end.",
        config.where("objective.document_ends"));
  }
  for (const auto& [role, id] : {std::pair{"begin", special.begin},
                                 {"end", special.end},
                                 {"pad", special.pad},
                                 {"mask", special.mask},
                                 {"decoder_start", special.decoder_start}}) {
    const std::string key = fmt::format("model.special.{}", role);
    if (id >= model.vocab)
      throw InputError("{}: {} = {} is outside the vocabulary of {} tokens.", config.where(key), key, id, model.vocab);
  }
}

}  // namespace

void choose_tokenizers(const Group& world, Config& config, std::span<const DataInput> inputs, Log& log) {
  DataConfig& data = config.data;
  const bool masked = config.model.objective == Objective::masked;
  std::array<Choice, 2> choices;  // target and source
  const auto offer_both = [&](const TokenizerPair& pair, const std::string& origin) {
    choices[0].offer(pair.target, origin);
    choices[1].offer(pair.for_source(), origin);
  };
  offer_both(tokenizers_of_start(config, find_side(inputs, is_text) != nullptr, log),
             "model.from = " + config.from.string());
  if (!data.tokenizer.empty()) {
    offer_both({load_tokenizer(world, {data.tokenizer.name, data.tokenizer.merges, masked})},
               "data.tokenizer = " + data.tokenizer.name);
  }

  std::set<std::pair<size_t, std::string>> seen;  // shards share theirs, and a vocabulary is slow to read
  for (const DataInput& input : inputs) {
    for (size_t i = 0; i < input.sides.size(); ++i) {
      const auto& [names, dictionary, preview] = input.sides[i];
      if (!dictionary.empty() && seen.emplace(i, dictionary).second)
        choices[i].offer(load_tokenizer(world, {dictionary.string(), "", masked}), dictionary.string());
      if (!preview.tokenizer.empty() && seen.emplace(i, preview.tokenizer).second)
        choices[i].offer(tokenizer_from_description(preview.tokenizer, names[0].string()), names[0].string());
    }
  }

  if (!choices[0].tokenizer() && !choices[1].tokenizer()) {
    const auto needs_one = [](CorpusFormat format) { return is_text(format) && format != CorpusFormat::fasta; };
    if (const InputSide* text = find_side(inputs, needs_one)) world.on_root([&] { refuse_without_tokenizer(*text); });
    if (find_side(inputs, is_text) != nullptr) offer_both({load_tokenizer(world, data.tokenizer = {"esm"})}, "FASTA");
  }
  data.tokenizers = {choices[choices[0].tokenizer() ? 0 : 1].tokenizer()};
  if (choices[0].tokenizer() && choices[1].fingerprint() != choices[0].fingerprint())
    data.tokenizers.source = choices[1].tokenizer();
}

void resolve_vocabulary(Config& config, std::span<const SurveyedCorpus> corpora, Log& log) {
  ModelConfig& model = config.model;
  const auto& [target, source] = config.data.tokenizers;
  fill_in_special(config, target ? target->special() : implied_special(corpora));
  if (model.objective == Objective::seq2seq && model.special.decoder_start < 0)
    model.special.decoder_start = model.special.end;

  if (source && model.source_vocab == 0) model.source_vocab = source->size();
  // The id that the objective cannot do without.
  const bool masked = model.objective == Objective::masked;
  int64_t& needed = masked ? model.special.mask : model.special.decoder_start;
  const bool lacks_it = model.objective != Objective::causal && needed < 0;
  if (model.vocab == 0) {
    const bool adds_it = lacks_it && (target || !corpora.empty());
    model.vocab = (target ? target->size() : ids_needed(config, corpora)) + (adds_it ? 1 : 0);
  }
  if (target) require_room(config, "model.vocab", model.vocab, *target);
  if (target && model.source_vocab > 0)
    require_room(config, "model.source_vocab", model.source_vocab, source ? *source : *target);
  if (lacks_it) {
    needed = model.vocab - 1;
    log.say("Note: nothing says which id is the {}, so it is the last, {}. model.special.{} can name another.",
            masked ? "mask" : "decoder's start", needed, masked ? "mask" : "decoder_start");
  }
  require_special(config, !corpora.empty());
}

}  // namespace megatrain
