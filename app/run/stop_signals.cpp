#include "app/run/stop_signals.hpp"

#include <array>
#include <atomic>
#include <csignal>
#include <cstdlib>

#include "core/error.hpp"

namespace megatrain {
namespace {

constexpr std::array<std::pair<int, std::string_view>, 5> stop_signals{
    {{SIGUSR1, "SIGUSR1"}, {SIGURG, "SIGURG"}, {SIGHUP, "SIGHUP"}, {SIGTERM, "SIGTERM"}, {SIGINT, "SIGINT"}}};

/// A handler can reach nothing but static memory.
std::atomic<int>& noted() {
  static constinit std::atomic<int> number = 0;
  return number;
}

void handle(int number, void (*handler)(int)) {
  struct sigaction action {};
  if (number == SIGHUP && sigaction(number, nullptr, &action) == 0 && action.sa_handler == SIG_IGN) return;  // nohup
  action.sa_handler = handler;
  action.sa_flags = static_cast<int>(number == SIGINT ? SA_RESTART | SA_RESETHAND : SA_RESTART);
  sigaction(number, &action, nullptr);  // it fails only for a signal that cannot be caught
}

}  // namespace

void catch_stop_signals() {
  setenv("UCX_DEBUG_SIGNO", "0", 0);  // or UCX, which many MPIs load, takes SIGHUP for its own
  for (const auto& [number, name] : stop_signals) handle(number, [](int caught) { noted() = caught; });
  handle(SIGXFSZ, SIG_IGN);
  handle(SIGPIPE, SIG_IGN);  // Ctrl-C also ends the `tee` that reads the output, and the save is still to come
}

void release_stop_signals() {
  for (const auto& [number, name] : stop_signals) handle(number, SIG_DFL);
  handle(SIGPIPE, SIG_DFL);
  if (noted() != 0 && std::raise(noted()) != 0) throw Failure("Stopped by {}.", signal_name(noted()));
}

int noted_stop_signal() { return noted(); }

std::string_view signal_name(int number) {
  for (const auto& [known, name] : stop_signals) {
    if (known == number) return name;
  }
  return "a signal";
}

}  // namespace megatrain
