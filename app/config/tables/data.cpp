#include "app/config/data_fields.hpp"
#include "app/config/tables/tables.hpp"

namespace megatrain {
namespace {

void resolve_seq_len(Config& config, Rules& rules) {
  ModelConfig& model = config.model;
  int64_t& seq_len = config.sampling.seq_len;
  if (seq_len == 0) seq_len = model.context;
  if (model.positions == Positions::learned) {
    if (!config.given("model.context")) model.context = std::max(model.context, seq_len);
    rules.require(seq_len <= model.context, "data.seq_len", "data.seq_len = {} is more than model.context = {}.",
                  seq_len, model.context);
  }
}

Field text(std::string& member) {
  return {"a string",
          [&member](const toml::node& node, const fs::path&) {
            member = node.value_or(member);
            return node.is_string();
          },
          [&member] { return toml_string(member); }, true};
}

}  // namespace

std::vector<Key> data_keys(Config& c) {
  using enum OnChange;
  // clang-format off
  return {
    {"objective.mask_rate", real(c.sampling.mask_rate, {.high = 1, .open_low = true}), "0.15", data,
     "The chance that a token is a target. Of targets, 80% are masked, 10% replaced at random and 10% left."},
    {"objective.document_ends", boolean(c.sampling.document_ends), "true", data,
     "If false, a causal model has no loss where its input is an end-of-document token."},
    {"objective.label_smoothing", real(c.loss.label_smoothing, below_one), "0.0", results,
     "The share of each target that is spread evenly over the vocabulary. The reported loss is without it."},
    {"objective.z_loss", real(c.loss.z_loss, {}), "0.0", results,
     "The weight of the squared log of the softmax's denominator. The reported loss is without it."},

    {"data.train", data_sources(c.data.train), Derived{"none; required"}, nothing,
     "What to train on. A path is a file, an index prefix, a glob or a fairseq folder."},
    {"data.valid", data_sources(c.data.valid), Derived{"a fairseq folder's own split, or data.valid_fraction of data.train"}, nothing,
     "What to validate on."},
    {"data.test", data_sources(c.data.test), Derived{"a fairseq folder's own split, or data.test_fraction of data.train"}, nothing,
     "What to test on."},
    {"data.valid_fraction", real(c.data.valid_fraction, below_one), "0.01", nothing,
     "The share held out for validation; at most 10,000 documents unless this is given. 0 turns validation off."},
    {"data.test_fraction", real(c.data.test_fraction, below_one), "0.0", nothing, "The share held out for testing."},
    {"data.tokenizer", tokenizer_source(c.data.tokenizer), Derived{"that of model.from or of the corpus; esm for FASTA"}, nothing,
     "What turns text into ids. A corpus of ids needs none."},
    {"data.seq_len", integer(c.sampling.seq_len, 3, most_tokens), Derived{"model.context"}, data,
     "The most tokens in a sample, or in each side of a pair, with the special ones. A longer document gets a fresh crop each epoch."},
    {"data.samples", choice(c.sampling.unit, {{"documents", SampleUnit::documents}, {"windows", SampleUnit::windows}}),
     Derived{"documents, but windows for llm.c and for a causal model on anything but FASTA"}, data,
     "One document a sample, or fixed cuts of the joined documents. A TFRecord is always one sample."},
    {"data.isolate_documents", boolean(c.sampling.isolate_documents), "true", data,
     "In windows and TFRecords, attention and positions restart at each document."},
    {"data.documents", choice(c.data.text.documents, {{"file", DocumentUnit::file}, {"paragraph", DocumentUnit::paragraph}, {"line", DocumentUnit::line}}),
     R"("paragraph")", nothing, "What a document is in plain text. In a pair it is always a line."},
    {"data.field", text(c.data.text.field), R"("text")", nothing, "The member of each JSON line that holds its text."},
    {"data.shuffle", boolean(c.sampling.shuffle), "true", data, "A new order each epoch, or the file's order."},
    {"data.cache", path(c.data.cache), Derived{"cache, beside run.dir"}, nothing, "The folder for converted corpora."},
    {"data.changed_ok", boolean(c.data.changed_ok), "false", nothing, "Lets a run continue on different data."},

    {"batch.sequences", integer(c.batch.sequences, 1, 1 << 24), "64", results,
     "Samples in one step, over all ranks. It is the only batch number that changes results."},
    {"batch.micro_tokens", integer(c.batch.micro_tokens, 3, 16 * most_tokens),
     Derived{"2,048 on a CPU, or 1,024 to train a model of about gpt2's size or more; up to 32,768 by a GPU's total memory; less to fill a pipeline, but never less than the longest sample"}, report,
     "The most tokens in a micro-batch. It trades memory for speed."},
  };
  // clang-format on
}

void resolve_data(Config& config, Rules& rules) {
  if (!config.preset.empty()) resolve_seq_len(config, rules);
  DataConfig& data = config.data;
  if (data.cache.empty()) data.cache = config.run.dir.parent_path() / "cache";
  rules.require(config.given("data.train"), "data.train", "data.train is required: the path of a corpus.");
  const Objective objective = config.model.objective;
  rules.require(objective != Objective::seq2seq || config.sampling.unit != SampleUnit::windows, "data.samples",
                "data.samples = \"windows\" does not suit a seq2seq model, whose samples are pairs.");
  rules.require(objective == Objective::causal || config.sampling.document_ends || config.preset.empty(),
                "objective.document_ends", "objective.document_ends = false is for causal models only.");
  if (!config.given("data.valid_fraction") && std::ranges::all_of(data.train, &DataSource::is_synthetic))
    data.valid_fraction = 0;
  const auto file_or_fraction = [&](const std::string& key, double& fraction) {
    if (!config.given(key)) return;
    rules.require(!config.given(key + "_fraction") || fraction == 0, key + "_fraction",
                  "{0} and {0}_fraction both name this split. Give only one.", key);
    fraction = 0;
  };
  file_or_fraction("data.valid", data.valid_fraction);
  file_or_fraction("data.test", data.test_fraction);
  rules.require(data.valid_fraction + data.test_fraction < 1, "data.test_fraction",
                "data.valid_fraction = {} and data.test_fraction = {} leave nothing to train on.", data.valid_fraction,
                data.test_fraction);
}

}  // namespace megatrain
