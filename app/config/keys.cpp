#include "app/config/keys.hpp"

namespace megatrain {
namespace {

constexpr int64_t most_tokens = 1 << 20;
constexpr int64_t most_width = 1 << 20;

/// Choosing a preset sets the whole model, so this key comes before those that adjust it.
Field preset(Config& config) {
  std::vector<std::string_view> names;
  for (const Preset& one : presets()) names.push_back(one.name);
  Field field = name_among(config.preset, names);
  field.read = [&config, read_name = field.read](const toml::node& node, const fs::path& base) {
    if (!read_name(node, base)) return false;
    config.model = std::ranges::find(presets(), config.preset, &Preset::name)->model;
    return true;
  };
  return field;
}

}  // namespace

std::vector<Key> declare_keys(Config& c) {
  using enum OnChange;
  using Schedule = RateSchedule::Kind;
  constexpr Derived from_preset{"the preset's"};
  // clang-format off
  return {
    {"run.dir", path(c.run.dir), Derived{"runs/NAME under the working directory, for a config NAME.toml"}, nothing,
     "The folder for checkpoints, metrics and the log."},
    {"run.steps", integer(c.run.steps, 1), Derived{"none; this or run.epochs is required"}, results,
     "Optimizer steps in the whole run."},
    {"run.epochs", real(c.run.epochs, {.high = 1e9, .open_low = true}), Derived{"none"}, nothing,
     "Passes over the training data, rounded up to whole steps."},
    {"run.seed", integer(c.run.seed, 0, std::numeric_limits<int64_t>::max()), "1", refuse,
     "Decides the initial weights, data order, crops, masks and dropout."},
    {"run.device",
     choice(c.run.device, {{"auto", DeviceChoice::automatic}, {"cpu", DeviceChoice::cpu}, {"cuda", DeviceChoice::cuda}}),
     R"("auto")", report, "Where to compute. auto is cuda if every rank can have a GPU of its own."},
    {"run.precision",
     choice(c.run.precision, {{"auto", std::nullopt}, {"fp32", DType::fp32}, {"bf16", DType::bf16}, {"fp16", DType::fp16}}),
     R"("auto")", results,
     "Of weights and activations; master weights, moments and gradient sums are always fp32. auto is bf16 where the "
     "hardware has it, else fp16 on a GPU and fp32 on a CPU."},
    {"run.stop_at", integer(c.run.stop_at, 1), Derived{"none"}, nothing,
     "Save and exit 75 on reaching this step. The schedule still spans run.steps."},

    {"model.preset", preset(c), Derived{"none; required"}, refuse, "The architecture, and the size that the keys below adjust."},
    {"model.layers", integer(c.model.layers, 1, 4096), from_preset, refuse, "Transformer blocks."},
    {"model.hidden", integer(c.model.hidden, 1, most_width), from_preset, refuse, "The width of the residual stream."},
    {"model.heads", integer(c.model.heads, 1, 4096), from_preset, refuse, "Attention heads. They must divide model.hidden."},
    {"model.ffn", integer(c.model.ffn, 1, 8 * most_width), Derived{"model.hidden, in the preset's ratio"}, refuse,
     "The width inside the feed-forward layers."},
    {"model.vocab", integer(c.model.vocab, 1, 1 << 24), Derived{"the tokenizer's size"}, refuse,
     "Rows of the token table. It may be larger than the tokenizer."},
    {"model.context", integer(c.model.context, 3, most_tokens), Derived{"the preset's, or data.seq_len if that is longer"},
     refuse, "Positions in a learned position table."},
    {"model.dropout", real(c.model.dropout, below_one), from_preset, refuse, "On the embeddings and each residual branch."},
    {"model.attention_dropout", real(c.model.attention_dropout, below_one), from_preset, refuse, "On attention weights."},

    {"objective.mask_rate", real(c.sampling.mask_rate, {.high = 1, .open_low = true}), "0.15", data,
     "The chance that a residue is a target. Of targets, 80% are masked, 10% replaced at random and 10% left."},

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

    {"optimizer.kind", name_among(c.optimizer, {"adamw"}), R"("adamw")", refuse, "The optimizer."},
    {"optimizer.lr", real(c.schedule.peak, {}), "5e-4", results, "The peak learning rate."},
    {"optimizer.betas", real_pair(c.adamw.betas, below_one), "[0.9, 0.98]", results, "The decay of Adam's two moments."},
    {"optimizer.eps", real(c.adamw.eps, {.low = 1e-30}), "1e-6", results, "Added to the root of the second moment."},
    {"optimizer.weight_decay", real(c.adamw.weight_decay, {}), "0.01", results, "Decoupled, and on matrices only."},
    {"optimizer.clip_norm", real(c.adamw.clip_norm, {}), "1.0", results, "The largest global gradient norm. 0 turns clipping off."},
    {"optimizer.loss_scale.initial", real(c.loss_scale.initial, {.high = LossScale::largest, .open_low = true}), "65536", results,
     "fp16 only: the loss scale that a run starts from."},
    {"optimizer.loss_scale.window", integer(c.loss_scale.window, 1), "1000", results,
     "fp16 only: the scale doubles after this many steps without overflow."},
    {"optimizer.loss_scale.hysteresis", integer(c.loss_scale.hysteresis, 1), "2", results,
     "fp16 only: the scale halves at each overflow from this one on, counted since it last doubled."},
    {"optimizer.loss_scale.min", real(c.loss_scale.min, positive), "1", results,
     "fp16 only: the run stops if the scale would fall below this."},

    {"schedule.kind",
     choice(c.schedule.kind, {{"linear", Schedule::linear}, {"constant", Schedule::constant}, {"cosine", Schedule::cosine},
                              {"inverse-sqrt", Schedule::inverse_sqrt}}),
     R"("linear")", results, "How the rate falls after the warm-up."},
    {"schedule.warmup_steps", steps_or_percent(c.warmup), R"("2%")", results, "The rate rises in a line over these."},
    {"schedule.decay_steps", integer(c.schedule.decay_steps, 1), Derived{"run.steps"}, results,
     "The step at which a linear or cosine decay ends."},
    {"schedule.min_lr", real(c.schedule.floor, {}), "0.0", results, "The rate never decays below this."},

    {"parallel.tensor", integer(c.parallel.tensor, 1, 4096), "1", report,
     "Ranks that split each layer. It must divide the heads and the ranks; the rest is data parallelism."},
    {"parallel.zero", integer(c.parallel.zero, 0, 1), "1", report,
     "The ZeRO stage. At 1, data ranks share out the master weights and moments; at 0, each has them all."},

    {"checkpoint.every", steps_or_time(c.checkpoint.every), R"("30m")", report, "How often to save. The last step is always saved."},
    {"checkpoint.keep", integer(c.checkpoint.keep, 1), "3", report, "How many of the newest checkpoints stay."},
    {"checkpoint.keep_every", integer(c.checkpoint.keep_every, 0), "0", report,
     "Multiples of this step are saved and never removed. 0 is none."},

    {"eval.every", integer(c.eval.every, 1), "500", report, "Steps between validations. The last step is always validated."},
    {"eval.samples", integer(c.eval.samples, 1), "10000", report,
     "The most proteins that a validation during training scores. The eval command takes them all."},
  };
  // clang-format on
}

}  // namespace megatrain
