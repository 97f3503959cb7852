#pragma once

#include <fmt/format.h>

#include <optional>

#include "io/files.hpp"

namespace megatrain {

/// What a person reads: standard error and, once there is one, log.txt. On ranks other than 0 it is silent.
class Log : Immovable {
 public:
  explicit Log(bool speaks);
  ~Log() { end_status(); }

  template <class... Args>
  void say(fmt::format_string<Args...> format, Args&&... args) {
    if (speaks_) write(fmt::format(format, std::forward<Args>(args)...), true);
  }
  /// For log.txt alone.
  void record(const std::string& line) { write(line, false); }
  /// The same, and it clears the terminal's last line for the message.
  void record_failure(const char* message) noexcept;

  /// Appends to `path` from now on, starting with what has been said so far.
  void keep_in(const fs::path& path);

  /// The columns of the terminal, or 0 where standard error is not one.
  int terminal_width() const;
  /// A line on the terminal that the next line replaces.
  void show_status(std::string_view text);
  void end_status() noexcept;

 private:
  void write(const std::string& line, bool aloud);
  void show(std::string_view text) noexcept;

  bool speaks_;
  bool on_terminal_;
  bool status_showing_ = false;
  bool is_blocked_ = false;  ///< standard error did not take the last text
  int64_t unshown_ = 0;      ///< the lines that it has missed since it last took one
  std::string unsaved_;
  std::optional<OutputFile> file_;
};

}  // namespace megatrain
