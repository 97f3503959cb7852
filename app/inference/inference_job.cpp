#include "app/inference/inference_job.hpp"

#include "app/output/progress.hpp"
#include "app/output/summary.hpp"
#include "core/precision_names.hpp"
#include "io/sampling/framing.hpp"

namespace megatrain {
namespace {

/// A causal model's text is as Transformers gives it, without the end token that training adds.
Frame frame_for(const ModelConfig& model, const Tokenizer* tokenizer) {
  if (model.objective == Objective::causal) {
    if (tokenizer == nullptr) return {};
    if (tokenizer->kind() == TokenizerKind::bpe) return tokenizer->frame();
  }
  return training_frame(model.objective, model.special, tokenizer);
}

Vocabulary make_table(const ModelConfig& model, SharedTokenizer tokenizer, int64_t rows, const ModelOptions& options) {
  Frame frame = frame_for(model, tokenizer.get());
  Vocabulary table{std::move(tokenizer), rows, std::move(frame), options.context.value_or(model.context)};
  if (table.context < table.frame_size() + 2 || table.context > model.context) {
    throw InputError("--context {} does not suit this model. Give {} to {}.", table.context, table.frame_size() + 2,
                     model.context);
  }
  return table;
}

DeviceChoice device_named(const std::string& name) {
  return name == "cpu" ? DeviceChoice::cpu : name == "cuda" ? DeviceChoice::cuda : DeviceChoice::automatic;
}

DType choose_precision(const std::string& name, const Devices& devices) {
  return name == "auto" && devices.chosen() == DeviceChoice::cuda ? devices.device().best_precision
                                                                  : precision_named(name);
}

}  // namespace

InferenceJob::InferenceJob(const Group& ranks, const ModelOptions& options, Log& speaker)
    : world(ranks),
      log(speaker),
      saved(ranks, options.path),
      grid(ranks),
      cores(share_cores(grid.node)),
      threads(cores.threads),
      devices(grid, device_named(options.device), [this](const std::string& note) { log.say("{}", note); }),
      precision(choose_precision(options.precision, devices)) {
  for (const std::string& note : saved.notes()) log.say("{}", note);
  TokenizerPair tokenizers;
  try {
    tokenizers = saved.tokenizers();
    without_tokenizer = fmt::format(
        "{}: has no tokenizer, so it cannot read text. Give it a corpus of ids, or put the tokenizer's files into its "
        "Hugging Face folder, which megatrain export writes.",
        saved.path().string());
  } catch (const InputError& unsupported) {
    without_tokenizer = unsupported.what();
  }
  const int64_t source_rows = model.source_vocab > 0 ? model.source_vocab : model.vocab;
  input = make_table(model, tokenizers.for_source(), source_rows, options);
  target = make_table(model, tokenizers.target, model.vocab, options);
}

std::unique_ptr<Predictor> InferenceJob::load(int64_t tokens) const {
  std::unique_ptr<Predictor> predictor;
  Backend& backend = devices.backend();
  world.together([&] {
    predictor = std::make_unique<Predictor>(backend, model, precision);
    if (predictor->weight_bytes() > backend.capacity()) {
      throw InputError(
          "{}: the weights take {} on each rank, and a rank has {}. Use fewer ranks a node, or --precision bf16.",
          saved.path().string(), format_bytes(predictor->weight_bytes()), format_bytes(backend.capacity()));
    }
  });
  log.say("{}: {} of {} weights, on {} with {}", saved.path().string(), format_bytes(predictor->weight_bytes()),
          name_of(precision), counted(world.size(), "rank"), backend.description());
  std::optional<WeightSource> source = saved.source(backend);
  if (source && world.all_reduce(tokens, Reduce::max) <= predictor->batch_tokens()) {
    world.together([&] { predictor->read_weights_from(*std::move(source)); });
  } else {
    saved.load(backend, predictor->allocate_weights(world.rank(), world.size()), log);
  }
  return predictor;
}

void InferenceJob::note_long(int64_t own_count, std::string_view remedy) const {
  const int64_t count = world.all_reduce(own_count);
  if (count == 0) return;
  log.say("Note: {} {} longer than the model's {} tokens, so {}.", counted(count, "sequence"),
          count == 1 ? "is" : "are", input.context, remedy);
}

void InferenceJob::print(std::string own_text) const {
  const std::string text = world.gather(std::move(own_text));
  log.end_status();
  world.on_root([&] {
    if (std::fwrite(text.data(), 1, text.size(), stdout) != text.size() || std::fflush(stdout) != 0)
      throw Failure("Standard output cannot be written: {}.", system_error_text());
  });
}

}  // namespace megatrain
