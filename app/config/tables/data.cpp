#include "app/config/tables/tables.hpp"

namespace megatrain {
namespace {

void resolve_tokens(Config& config, Rules& rules) {
  ModelConfig& model = config.model;
  const Alphabet alphabet(config.data.tokenizer);
  if (model.vocab == 0) model.vocab = alphabet.size();
  model.special.pad = alphabet.pad;
  model.special.mask = alphabet.mask;
  rules.require(model.vocab >= alphabet.size(), "model.vocab",
                "model.vocab = {} is less than the {} tokens of the {} alphabet.", model.vocab, alphabet.size(),
                alphabet.name());

  int64_t& seq_len = config.sampling.seq_len;
  if (seq_len == 0) seq_len = model.context;
  if (model.positions == Positions::learned) {
    if (!config.given("model.context")) model.context = std::max(model.context, seq_len);
    rules.require(seq_len <= model.context, "data.seq_len", "data.seq_len = {} is more than model.context = {}.",
                  seq_len, model.context);
  }
}

}  // namespace

std::vector<Key> data_keys(Config& c) {
  using enum OnChange;
  // clang-format off
  return {
    {"objective.mask_rate", real(c.sampling.mask_rate, {.high = 1, .open_low = true}), "0.15", data,
     "The chance that a residue is a target. Of targets, 80% are masked, 10% replaced at random and 10% left."},
    {"objective.label_smoothing", real(c.loss.label_smoothing, below_one), "0.0", results,
     "The share of each target that is spread evenly over the vocabulary. The reported loss is without it."},
    {"objective.z_loss", real(c.loss.z_loss, {}), "0.0", results,
     "The weight of the squared log of the softmax's denominator. The reported loss is without it."},

    {"data.train", path(c.data.train), Derived{"none; required"}, nothing, "A FASTA file, plain or gzip, or a converted corpus."},
    {"data.valid", path(c.data.valid), Derived{"data.valid_fraction of data.train"}, nothing, "A file of validation proteins."},
    {"data.test", path(c.data.test), Derived{"data.test_fraction of data.train"}, nothing, "A file of test proteins."},
    {"data.valid_fraction", real(c.data.valid_fraction, below_one), "0.01", nothing,
     "The share held out for validation; at most 10,000 proteins unless this is given. 0 turns validation off."},
    {"data.test_fraction", real(c.data.test_fraction, below_one), "0.0", nothing, "The share held out for testing."},
    {"data.tokenizer", name_among(c.data.tokenizer, Alphabet::names()), R"("esm")", refuse, "The protein alphabet."},
    {"data.seq_len", integer(c.sampling.seq_len, 3, most_tokens), Derived{"model.context"}, data,
     "The most tokens in a sample, with its two special tokens. A longer protein gets a fresh crop each epoch."},
    {"data.shuffle", boolean(c.sampling.shuffle), "true", data, "A new order each epoch, or the file's order."},
    {"data.cache", path(c.data.cache), Derived{"cache, beside run.dir"}, nothing, "The folder for converted corpora."},
    {"data.changed_ok", boolean(c.data.changed_ok), "false", nothing, "Lets a run continue on different data."},

    {"batch.sequences", integer(c.batch.sequences, 1, 1 << 24), "64", results,
     "Samples in one step, over all ranks. It is the only batch number that changes results."},
    {"batch.micro_tokens", integer(c.batch.micro_tokens, 3, 16 * most_tokens),
     Derived{"2,048 on a CPU, and up to 32,768 by a GPU's total memory; never less than the longest sample"}, report,
     "The most tokens that one rank holds at once. It trades memory for speed."},
  };
  // clang-format on
}

void resolve_data(Config& config, Rules& rules) {
  if (!config.preset.empty()) resolve_tokens(config, rules);
  Config::Data& data = config.data;
  if (data.cache.empty()) data.cache = config.run.dir.parent_path() / "cache";
  rules.require(config.given("data.train"), "data.train", "data.train is required: the path of a FASTA file.");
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
