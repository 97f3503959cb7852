#pragma once

#include "app/output/log.hpp"
#include "app/run/data_inputs.hpp"
#include "io/sampling/survey.hpp"

// The part of a config that follows from the tokenizers and the data.
namespace megatrain {

/// Sets data.tokenizers. The first to have one decides, of: the model that the run starts from, data.tokenizer, and the
/// inputs. Any that disagrees is an InputError.
void choose_tokenizers(const Group& world, Config& config, std::span<const DataInput> inputs, Log& log);

/// An open corpus of the run.
struct SurveyedCorpus {
  std::unique_ptr<Corpus> corpus;
  Survey survey;
  bool is_source = false;  ///< of a pair
};

/// Sets model.vocab, model.source_vocab and the special ids, as far as they are not given.
void resolve_vocabulary(Config& config, std::span<const SurveyedCorpus> corpora, Log& log);

}  // namespace megatrain
