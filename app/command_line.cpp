#include "app/command_line.hpp"

#include <CLI/CLI.hpp>

#include "core/error.hpp"

namespace megatrain {
namespace {

void declare(CLI::App& command, const Argument& argument) {
  if (bool* const* flag = std::get_if<bool*>(&argument.value)) {
    command.add_flag(argument.name, **flag, argument.help);
    return;
  }
  const size_t space = std::min(argument.name.find(' '), argument.name.size());
  CLI::Option* option =
      std::visit([&](auto* value) { return command.add_option(argument.name.substr(0, space), *value, argument.help); },
                 argument.value);
  option->type_name(argument.name.substr(std::min(space + 1, argument.name.size())))->required(argument.is_required);
  if (!argument.choices.empty()) option->check(CLI::IsMember(argument.choices));
  if (!argument.is_required && !option->get_positional()) option->capture_default_str();
}

}  // namespace

const Command* parse_command_line(std::span<const Command> commands, int argc, char** argv, bool speaks) {
  CLI::App program(commands.front().summary, "megatrain");
  program.set_version_flag("--version", "megatrain " MEGATRAIN_VERSION);
  program.require_subcommand(0, 1);
  program.footer(
      "Exit status: 0 finished; 2 the input is wrong; 75 stopped early with a checkpoint; others are failures.");
  for (const Command& command : commands) {
    CLI::App& parser = command.name.empty() ? program : *program.add_subcommand(command.name, command.summary);
    for (const Argument& argument : command.arguments) declare(parser, argument);
  }
  const auto named = [&] {
    const auto found =
        std::ranges::find_if(commands.subspan(1), [&](const Command& one) { return program.got_subcommand(one.name); });
    return found == commands.end() ? &commands.front() : &*found;
  };
  try {
    program.parse(argc, argv);
  } catch (const CLI::Success& request) {
    if (speaks) program.exit(request);
    return nullptr;
  } catch (const CLI::ParseError& error) {
    throw InputError("{}\nSee megatrain {}--help.", error.what(), named()->name.empty() ? "" : named()->name + " ");
  }
  return named();
}

}  // namespace megatrain
