#pragma once

#include <chrono>
#include <map>
#include <string_view>
#include <utility>

#include "core/ownership.hpp"

namespace megatrain {

/// Where one thread's time goes. Each moment counts once, for the innermost open scope.
class Profile : Immovable {
 public:
  struct Entry {
    double seconds = 0, flops = 0;
  };

  /// Does nothing without a profile. `label` is a literal.
  class Scope : Immovable {
   public:
    Scope(Profile* profile, const char* label, double flops = 0) : profile_(profile) {
      if (profile == nullptr) return;
      Entry& entry = profile->entries_[label];
      entry.flops += flops;
      outer_ = profile->turn_to(&entry);
    }
    ~Scope() {
      if (profile_ != nullptr) profile_->turn_to(outer_);
    }

   private:
    Profile* profile_;
    Entry* outer_ = nullptr;
  };

  const std::map<std::string_view, Entry>& entries() const { return entries_; }

 private:
  using Clock = std::chrono::steady_clock;

  Entry* turn_to(Entry* next) {
    const Clock::time_point now = Clock::now();
    if (current_ != nullptr) current_->seconds += std::chrono::duration<double>(now - since_).count();
    since_ = now;
    return std::exchange(current_, next);
  }

  std::map<std::string_view, Entry> entries_;
  Entry* current_ = nullptr;
  Clock::time_point since_;
};

}  // namespace megatrain
