#pragma once

#include <chrono>

#include "core/ownership.hpp"

namespace megatrain {

/// Adds up stretches of one stream's time, and never makes the host wait. On a GPU a stretch begins when the work
/// queued before `start` is done, so what the host does while the GPU is still busy takes no time.
class StreamClock : Immovable {
 public:
  virtual ~StreamClock() = default;

  /// These two come in pairs.
  virtual void start() = 0;
  virtual void stop() = 0;
  /// Of the stretches that the stream has left behind, which after `synchronize` is all of them.
  virtual double seconds() = 0;
};

/// For a stream that does its work as it is called.
class HostClock final : public StreamClock {
 public:
  void start() override { started_ = Clock::now(); }
  void stop() override { total_ += Clock::now() - started_; }
  double seconds() override { return std::chrono::duration<double>(total_).count(); }

 private:
  using Clock = std::chrono::steady_clock;

  Clock::time_point started_;
  Clock::duration total_{};
};

}  // namespace megatrain
