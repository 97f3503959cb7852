#include "app/output/log.hpp"

#include <fmt/chrono.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <utility>

namespace megatrain {
namespace {

constexpr const char* clear_line = "\r\x1b[K";

/// A job outlives its terminal or pipe, as the log file has the same lines.
void show(std::string_view text) noexcept { static_cast<void>(std::fwrite(text.data(), 1, text.size(), stderr)); }

}  // namespace

Log::Log(bool speaks) : speaks_(speaks), on_terminal_(speaks && isatty(STDERR_FILENO) == 1) {}

void Log::keep_in(const fs::path& path) {
  file_.emplace(path);
  file_->write(std::exchange(unsaved_, {}));
  file_->flush();
}

void Log::write(const std::string& line, bool aloud) {
  if (!speaks_) return;
  if (aloud) {
    end_status();
    show(line + '\n');
  }
  const std::time_t now = std::time(nullptr);
  std::tm local{};
  localtime_r(&now, &local);
  unsaved_ += fmt::format("{:%Y-%m-%d %H:%M:%S}  {}\n", local, line);
  if (!file_) return;
  file_->write(std::exchange(unsaved_, {}));
  file_->flush();
}

void Log::record_failure(const char* message) noexcept {
  end_status();
  try {
    record(message);
  } catch (const std::exception&) {  // the failure may be that the disk is full, and standard error still gets it
  }
}

int Log::terminal_width() const {
  if (!on_terminal_) return 0;
  winsize size{};
  return ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
}

void Log::show_status(std::string_view text) {
  if (!on_terminal_) return;
  show(fmt::format("{}{}", clear_line, text.substr(0, terminal_width() - 1)));
  status_showing_ = true;
}

void Log::end_status() noexcept {
  if (std::exchange(status_showing_, false)) show(clear_line);
}

}  // namespace megatrain
