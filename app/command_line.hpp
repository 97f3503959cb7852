#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <variant>
#include <vector>

namespace megatrain {

struct Argument {
  /// "--name", "--name VALUE" to say in the help what it takes, or "NAME" for one that is known by its place.
  std::string name;
  /// Where it goes. What is there already is the default, and a bool is a flag.
  std::variant<bool*, int64_t*, double*, std::string*, std::vector<std::string>*, std::optional<int64_t>*,
               std::optional<double>*, std::optional<std::string>*>
      value;
  std::string help;
  std::vector<std::string> choices = {};
  bool is_required = false;
};

inline Argument required(Argument argument) {
  argument.is_required = true;
  return argument;
}

struct Command {
  std::string name;
  std::string summary;
  std::vector<Argument> arguments;
  std::function<void()> run;
};

/// Fills in the arguments of the command that was named and returns it. The first command is the program's own and has
/// no name. For --help and --version it returns null, having answered if it `speaks`.
const Command* parse_command_line(std::span<const Command> commands, int argc, char** argv, bool speaks);

}  // namespace megatrain
