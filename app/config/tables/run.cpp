#include "app/config/tables/tables.hpp"

namespace megatrain {
namespace {

Field time_span(double& seconds) {
  return {R"(a time such as "90s", "30m" or "1h30m")",
          [&seconds](const toml::node& node, const fs::path& base) {
            StepsOr time;
            if (!node.is_string() || !steps_or_time(time).read(node, base)) return false;
            seconds = time.amount;
            return true;
          },
          [&seconds] { return seconds > 0 ? fmt::format("\"{}s\"", seconds) : ""; }};
}

}  // namespace

std::vector<Key> run_keys(Config& c) {
  using enum OnChange;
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
    {"run.time_limit", time_span(c.run.time_limit), Derived{"what Slurm says, if anything"}, nothing,
     "Save and exit 75 before this job has run for so long."},
    {"run.stall_limit", time_span(c.run.stall_limit), Derived{"1m for a silent rank, 10m without progress"}, nothing,
     "How long the watchdog waits before it ends a stalled job. It allows more where steps or saves are measured to be long."},
    {"run.rewind_to", integer(c.run.rewind_to, 1), Derived{"none"}, nothing,
     "Go back to this step's checkpoint, once. Later files are moved aside."},
    {"run.skip_steps", integer(c.run.skip_steps, 0, 1'000'000'000), "0", nothing,
     "On rewinding, pass over the data of this many steps."},
    {"run.profile", boolean(c.run.profile), "false", nothing,
     "At the end, list where rank 0's steps spent their time, by kernel."},
  };
  // clang-format on
}

std::vector<Key> upkeep_keys(Config& c) {
  using enum OnChange;
  // clang-format off
  return {
    {"checkpoint.every", steps_or_time(c.checkpoint.every), R"("30m")", report, "How often to save. The last step is always saved."},
    {"checkpoint.keep", integer(c.checkpoint.keep, 1), "3", report, "How many of the newest checkpoints stay."},
    {"checkpoint.keep_every", integer(c.checkpoint.keep_every, 0), "0", report,
     "Multiples of this step are saved and never removed. 0 is none."},
    {"checkpoint.background", boolean(c.checkpoint.background), "true", report,
     "Write from a copy in host memory while training goes on, where the copy fits."},

    {"eval.every", integer(c.eval.every, 1), "500", report, "Steps between validations. The last step is always validated, and with model.from so is step 0."},
    {"eval.samples", integer(c.eval.samples, 1), "10000", report,
     "The most samples that a validation during training scores. The eval command takes them all."},
  };
  // clang-format on
}

fs::path run_folder_of(const Config& config) {
  return config.run.dir.empty() ? fs::current_path() / "runs" / fs::path(config.file).stem() : config.run.dir;
}

void resolve_run(Config& config, Rules& rules) {
  config.run.dir = run_folder_of(config);
  rules.require(config.given("run.steps") || config.given("run.epochs"), "run.steps",
                "run.steps or run.epochs is required.");
  rules.require(!config.given("run.steps") || !config.given("run.epochs"), "run.epochs",
                "run.steps and run.epochs both set the run's length. Give only one.");
  rules.require(config.run.skip_steps == 0 || config.given("run.rewind_to"), "run.skip_steps",
                "run.skip_steps needs run.rewind_to, the step after which the data is skipped.");
}

}  // namespace megatrain
