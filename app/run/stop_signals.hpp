#pragma once

#include <string_view>

// SIGUSR1, SIGURG, SIGHUP, SIGTERM and SIGINT ask a training job to save and stop. Under nohup SIGHUP stays ignored.
namespace megatrain {

/// From now on they are only noted, except for a second SIGINT. A write past a file-size limit, or to a closed pipe,
/// fails and does not kill.
void catch_stop_signals();
/// Gives them their usual effects again, the one that was noted too.
void release_stop_signals();

/// The latest that this process got, or 0.
int noted_stop_signal();
std::string_view signal_name(int number);

}  // namespace megatrain
