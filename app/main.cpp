#include "app/command_line.hpp"
#include "app/commands/commands.hpp"
#include "app/commands/doctor.hpp"
#include "app/commands/plan.hpp"
#include "app/commands/scale.hpp"
#include "app/run/stop_signals.hpp"
#include "core/cpu/instruction_set.hpp"
#include "parallel/mpi/session.hpp"

namespace megatrain {
namespace {

ExitStatus run(const Session& session, int argc, char** argv, Log& log) {
  const Group& world = session.world();
  ExitStatus status = ExitStatus::finished;
  std::vector<Command> commands;

  ConfigSource source;
  const Argument config{"CONFIG", &source.file, "A TOML file; `megatrain keys` lists its keys"};
  const Argument overrides{"OVERRIDES", &source.overrides, "Settings that replace the file's, as table.key=value"};
  commands.push_back({"",
                      "Trains a transformer, alone or under mpirun, and continues from the newest sound checkpoint.",
                      {config, overrides},
                      [&] { status = train(world, source, log); }});

  PlanOptions planned;
  commands.push_back({"plan",
                      "Check a config without training: its memory, its step time and the best layouts",
                      {required(config),
                       overrides,
                       {"--ranks N", &planned.ranks, "By default this launch's, or the fewest that the layout takes"},
                       {"--machine NAME", &planned.machine,
                        "summit, dgx-a100, dgx-h100 or a file; by default parallel.machine, or this one as measured"},
                       {"--chart FILE.svg", &planned.chart, "Also draw the predicted speed on fewer ranks"},
                       {"--json", &planned.json, "Print one JSON object"}},
                      [&] { plan(world, source, planned, log); }});

  ScaleOptions scaled;
  commands.push_back(
      {"scale",
       "Time the run on 1, 2, 4... and all of this launch's ranks, and write a CSV and an SVG",
       {required(config),
        overrides,
        {"--study", &scaled.study, "Keep the batch, or the batch a rank", {"strong", "weak", "both"}},
        {"--ranks N,N,...", &scaled.ranks, "Other counts of ranks"},
        {"--warmup N", &scaled.warmup, "Steps before the timed ones"},
        {"--steps N", &scaled.steps, "Timed steps at each count"},
        {"--longest-step SECONDS", &scaled.longest_step, "Skip fewer ranks if their step is predicted to take longer"},
        {"--output DIR", &scaled.output, "For scaling.csv and scaling.svg; run.dir by default"}},
       [&] { scale(world, source, scaled, log); }});

  std::string steps;
  commands.push_back(
      {"batches",
       "Print exactly what some steps train on, a sample a line",
       {required(config), overrides, required({"--steps FIRST:LAST", &steps, "Inclusive, counted from 1"})},
       [&] { batches(world, source, steps, log); }});

  std::string split = "valid";
  commands.push_back({"eval",
                      "Score a whole split with the run's newest checkpoint",
                      {required(config), overrides, {"--split", &split, "Which split", {"valid", "test"}}},
                      [&] { eval(world, source, split, log); }});

  const auto with_reading = [](ReadingOptions& reading, std::vector<Argument> arguments) {
    arguments.insert(
        arguments.end(),
        {{"--tokenizer T", &reading.tokenizer, "esm (the default for FASTA), protbert, bytes, or a file or folder"},
         {"--merges FILE", &reading.merges, "A BPE's merges, if --tokenizer is its vocabulary"},
         {"--documents", &reading.documents, "What a document is in plain text", {"file", "paragraph", "line"}},
         {"--field NAME", &reading.field, "Where the text is in JSON lines"}});
    return arguments;
  };
  PrepareOptions prepared;
  commands.push_back(
      {"prepare", "Tokenise FASTA, text, JSON lines or TFRecords on every rank, or fill a run's cache",
       with_reading(
           prepared.reading,
           {required({"INPUT", &prepared.inputs, "Files or globs, plain, gzip or zstd; or CONFIG.toml and overrides"}),
            {"--output FILE.h5", &prepared.output, "The corpus to write"},
            {"--aligned", &prepared.aligned, "One side of a pair: every line is a document, even a blank one"}}),
       [&] { prepare(world, prepared, log); }});

  InspectOptions inspected;
  commands.push_back(
      {"inspect", "Describe a corpus or a checkpoint, and check all of it",
       with_reading(inspected.reading,
                    {required({"PATH", &inspected.path, "A file, an index pair's prefix, a glob or a fairseq folder"}),
                     {"--json", &inspected.json, "Print one JSON object"},
                     {"--ids", &inspected.ids, "Add each document's token ids"}}),
       [&] { inspect(world, inspected, log); }});

  ExportOptions exported;
  commands.push_back({"export",
                      "Write a Hugging Face folder",
                      {required({"MODEL", &exported.model, "A run folder, a checkpoint or a Hugging Face folder"}),
                       required({"DIR", &exported.folder, "A new or empty folder"}),
                       {"--dtype", &exported.dtype, "Of the weights", {"fp32", "bf16", "fp16"}},
                       {"--shard-bytes N", &exported.shard_bytes, "Larger weights are split over several files"}},
                      [&] { export_model(world, exported, log); }});

  GenerateOptions generated;
  commands.push_back({"generate", "Continue prompts with a causal model, or translate with a seq2seq one",
                      arguments_of(generated), [&] { generate(world, generated, log); }});

  EmbedOptions embedded;
  commands.push_back({"embed", "Write each sequence's hidden states to an HDF5 file", arguments_of(embedded),
                      [&] { embed(world, embedded, log); }});

  ScoreOptions scored;
  commands.push_back({"score", "Print each sequence's log-likelihood, or the effect of mutations, as TSV",
                      arguments_of(scored), [&] { score(world, scored, log); }});

  std::string folder = ".", machine_file;
  commands.push_back(
      {"doctor",
       "Check a launch: ranks, hosts, cores, GPUs, link and disk speed",
       {{"FOLDER", &folder, "On the disk that will hold the run; the working directory by default"},
        {"--machine FILE", &machine_file, "Also time the devices, and write this machine's file for `plan`"}},
       [&] { status = doctor(session, folder, machine_file); }});

  commands.push_back({"keys", "List every config key, with its default and meaning", {}, [&] {
                        if (world.is_root()) fmt::print("{}", render_reference());
                      }});

  const Command* command = parse_command_line(commands, argc, argv, world.is_root());
  if (command == nullptr) return status;
  if (!command->name.empty()) release_stop_signals();
  if (command->name.empty() && source.file.empty())
    throw InputError("A config file is needed: megatrain CONFIG. See megatrain --help.");
  if (command->name != "keys" && command->name != "doctor") {
    session.require_sound_launch();
    if (command->name != "plan") world.together([] { require_instruction_set(); });  // a login node may lack them
  }
  command->run();
  if (!command->name.empty() && std::fflush(stdout) != 0)
    throw Failure("Standard output cannot be written: {}.", system_error_text());
  return status;
}

int run_and_report(int argc, char** argv) {
  catch_stop_signals();  // before MPI starts, which can take minutes
  const Session session;
  Log log(session.world().is_root());
  try {
    return static_cast<int>(run(session, argc, argv, log));
  } catch (const std::exception& error) {
    log.record_failure(error.what());
    const bool wrong_input = dynamic_cast<const InputError*>(&error) != nullptr;
    const auto status = static_cast<int>(wrong_input ? ExitStatus::wrong_input : ExitStatus::failure);
    session.report_failure(error.what(), status, wrong_input || dynamic_cast<const SharedFailure*>(&error) != nullptr);
    return status;
  }
}

}  // namespace
}  // namespace megatrain

int main(int argc, char** argv) { return megatrain::run_and_report(argc, argv); }  // NOLINT(bugprone-exception-escape)
