#include "app/output/log.hpp"

#include <fmt/chrono.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <climits>
#include <utility>

namespace megatrain {
namespace {

constexpr const char* clear_line = "\r\x1b[K";
constexpr int patience_ms = 1000;

}  // namespace

Log::Log(bool speaks) : speaks_(speaks), on_terminal_(speaks && isatty(STDERR_FILENO) == 1) {}

void Log::keep_in(const fs::path& path) {
  file_.emplace(path);
  file_->write(std::exchange(unsaved_, {}));
  file_->flush();
}

/// A job outlives its terminal or pipe, and does not wait on one that has stopped, as the log file has the same lines.
void Log::show(std::string_view text) noexcept {
  for (size_t at = 0; at < text.size(); at += PIPE_BUF) {  // a pipe that is ready takes that much without blocking
    pollfd output{.fd = STDERR_FILENO, .events = POLLOUT, .revents = 0};
    is_blocked_ = file_ && poll(&output, 1, is_blocked_ ? 0 : patience_ms) == 0;
    if (is_blocked_) return;
    const std::string_view piece = text.substr(at, PIPE_BUF);
    static_cast<void>(std::fwrite(piece.data(), 1, piece.size(), stderr));
  }
}

void Log::write(const std::string& line, bool aloud) {
  if (!speaks_) return;
  if (aloud) {
    end_status();
    show(unshown_ == 0
             ? line + '\n'
             : fmt::format("(Output was blocked. Lines that are only in log.txt: {}.)\n{}\n", unshown_, line));
    unshown_ = is_blocked_ ? unshown_ + 1 : 0;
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
