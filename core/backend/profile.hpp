#pragma once

#include <exception>
#include <functional>
#include <map>
#include <memory>
#include <string_view>
#include <utility>

#include "core/backend/operations.hpp"
#include "core/backend/stream_clock.hpp"

namespace megatrain {

/// Where the time of one thread, or of a GPU's stream, goes. Each moment counts once, for the innermost open scope.
class Profile : Immovable {
 public:
  struct Entry {
    std::unique_ptr<StreamClock> clock;
    double flops = 0;
  };

  explicit Profile(std::function<std::unique_ptr<StreamClock>()> make_clock) : make_clock_(std::move(make_clock)) {}

  /// Does nothing without a profile. `label` is a literal.
  class Scope : Immovable {
   public:
    Scope(Profile* profile, const char* label, double flops = 0)
        : profile_(profile),
          outer_(profile != nullptr ? profile->turn_to(profile->clock_for(label, flops)) : nullptr) {}
    Scope(Profile* profile, const Gemm& gemm);
    /// A GPU that has failed cannot mark a time either.
    ~Scope() noexcept(false) {
      if (profile_ != nullptr && std::uncaught_exceptions() == 0) profile_->turn_to(outer_);
    }

   private:
    Profile* profile_;
    StreamClock* outer_;
  };

  const std::map<std::string_view, Entry>& entries() const { return entries_; }

 private:
  StreamClock* clock_for(const char* label, double flops);
  /// Gives the clock that was running.
  StreamClock* turn_to(StreamClock* next);

  std::function<std::unique_ptr<StreamClock>()> make_clock_;
  std::map<std::string_view, Entry> entries_;
  StreamClock* current_ = nullptr;
};

}  // namespace megatrain
