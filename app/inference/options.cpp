#include "app/inference/options.hpp"

namespace megatrain {
namespace {

std::vector<Argument> with_model(ModelOptions& model, InputOptions& input, std::vector<Argument> own) {
  own.insert(own.begin(), required({"MODEL", &model.path, "A run folder, a checkpoint or a Hugging Face folder"}));
  own.insert(own.end(), {{"--field NAME", &input.reading.field, "Where the text is in JSON lines"},
                         {"--context N", &model.context, "The most tokens in one pass; default: the model's context"},
                         {"--device", &model.device, "Where to compute", {"auto", "cpu", "cuda"}},
                         {"--precision",
                          &model.precision,
                          "auto is fp32 on a CPU and 16 bits on a GPU",
                          {"auto", "fp32", "bf16", "fp16"}}});
  return own;
}

Argument input_file(InputOptions& input) {
  return required({"INPUT", &input.path, "FASTA, text, JSON lines or a corpus of ids"});
}

Argument documents(InputOptions& input) {
  return {"--documents", &input.reading.documents, "What a sequence is in plain text", {"file", "paragraph", "line"}};
}

}  // namespace

std::vector<Argument> arguments_of(GenerateOptions& options) {
  return with_model(
      options.model, options.input,
      {{"--prompt TEXT", &options.prompt, "One prompt; it may be empty"},
       {"--input FILE", &options.input.path, "A prompt a line; or FASTA, JSON lines or a corpus of ids"},
       {"--max-tokens N", &options.max_tokens,
        "New tokens; default: 100 of text, or 1,024 of a protein or translation"},
       {"--min-tokens N", &options.min_tokens, "No end token comes before this many"},
       {"--temperature T", &options.temperature, "Sample, with the logits divided by this; 0 is greedy, the default"},
       {"--top-k K", &options.top_k, "Sample from this many of the likeliest tokens"},
       {"--top-p P", &options.top_p, "Sample from the likeliest tokens that hold this much probability"},
       {"--samples N", &options.samples, "Results to draw for each prompt"},
       {"--seed N", &options.seed, "For the draws"},
       {"--beams N", &options.beams, "The width of a beam search"},
       {"--length-penalty X", &options.length_penalty, "Beams are ranked by log-likelihood / length^X; default: 1"},
       {"--no-repeat N", &options.no_repeat, "No run of this many tokens comes twice"},
       {"--json", &options.json, "Print a JSON object a result, with its ids and log-likelihood"}});
}

std::vector<Argument> arguments_of(EmbedOptions& options) {
  return with_model(
      options.model, options.input,
      {input_file(options.input),
       required({"--output FILE.h5", &options.output, "Gets /names, /embeddings and, unpooled, /offsets"}),
       {"--pool", &options.pool, "The mean over tokens, the first token, or every token", {"mean", "cls", "none"}},
       {"--layer N", &options.layer, "After this many layers: 0 is the embeddings, and -1 the last"},
       {"--special-tokens",
        &options.special_tokens,
        "Whether mean and none include them; auto drops a protein's",
        {"auto", "keep", "drop"}},
       documents(options.input)});
}

std::vector<Argument> arguments_of(ScoreOptions& options) {
  return with_model(options.model, options.input,
                    {input_file(options.input),
                     {"--mutations FILE", &options.mutations,
                      "Score these, such as A24G or A24G:K30R: a list, or a CSV or TSV column"},
                     {"--scan", &options.scan, "Score every substitution at every position"},
                     {"--targets FILE", &options.targets,
                      "Seq2seq: a target for each source; without it, INPUT has both, with a tab"},
                     documents(options.input)});
}

}  // namespace megatrain
