#include <CLI/CLI.hpp>

#include "app/commands/commands.hpp"
#include "core/cpu/instruction_set.hpp"
#include "parallel/mpi/session.hpp"

namespace megatrain {
namespace {

void add_config_arguments(CLI::App& command, ConfigSource& source) {
  command.add_option("CONFIG", source.file, "A TOML file; `megatrain keys` lists its keys")->type_name("");
  command.add_option("OVERRIDES", source.overrides, "Settings that replace the file's, as table.key=value")
      ->type_name("");
}

ExitStatus run(const Session& session, int argc, char** argv, Log& log) {
  const Group& world = session.world();
  CLI::App program("Trains a transformer, alone or under mpirun, and continues from the newest sound checkpoint.",
                   "megatrain");
  program.set_version_flag("--version", "megatrain " MEGATRAIN_VERSION);
  program.require_subcommand(0, 1);
  program.footer(
      "Exit status: 0 finished; 2 the input is wrong; 75 stopped early with a checkpoint; others are failures.");
  ConfigSource source;
  add_config_arguments(program, source);

  std::string steps;
  CLI::App* batches_command =
      program.add_subcommand("batches", "Print exactly what some steps train on, a sample a line");
  add_config_arguments(*batches_command, source);
  batches_command->add_option("--steps", steps, "Inclusive, counted from 1")->type_name("FIRST:LAST")->required();

  std::string split = "valid";
  CLI::App* eval_command = program.add_subcommand("eval", "Score a whole split with the run's newest checkpoint");
  add_config_arguments(*eval_command, source);
  eval_command->add_option("--split", split, "Which split")
      ->check(CLI::IsMember({"valid", "test"}))
      ->capture_default_str();

  InspectOptions inspected;
  CLI::App* inspect_command = program.add_subcommand("inspect", "Describe a FASTA file, a corpus or a checkpoint");
  inspect_command->add_option("PATH", inspected.path, "The file; a checkpoint's checksums are verified")
      ->type_name("")
      ->required();
  inspect_command->add_flag("--json", inspected.json, "Print one JSON object");
  inspect_command->add_flag("--ids", inspected.ids, "Add each document's token ids");

  CLI::App* keys_command = program.add_subcommand("keys", "List every config key, with its default and meaning");

  try {
    program.parse(argc, argv);
  } catch (const CLI::Success& request) {
    if (world.is_root()) program.exit(request);
    return ExitStatus::finished;
  } catch (const CLI::ParseError& error) {
    throw InputError("{}\nSee megatrain --help.", error.what());
  }
  if (*keys_command) {
    if (world.is_root()) fmt::print("{}", render_reference());
    return ExitStatus::finished;
  }
  if (source.file.empty() && !*inspect_command)
    throw InputError("A config file is needed: megatrain CONFIG. See megatrain --help.");

  session.require_sound_launch();
  world.together([] { require_instruction_set(); });
  if (*batches_command) {
    batches(world, source, steps, log);
  } else if (*eval_command) {
    eval(world, source, split, log);
  } else if (*inspect_command) {
    inspect(world, inspected, log);
  } else {
    return train(world, source, log);
  }
  if (std::fflush(stdout) != 0) throw Failure("Standard output cannot be written: {}.", system_error_text());
  return ExitStatus::finished;
}

int run_and_report(int argc, char** argv) {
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
