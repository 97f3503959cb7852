#pragma once

#include "app/run/job.hpp"
#include "core/backend/profile.hpp"

namespace megatrain {

/// Under run.profile, where this rank's steps spend their time. It leaves out the job's first, which makes GEMM plans.
class StepProfile : Immovable {
 public:
  explicit StepProfile(const Job& job);
  ~StepProfile() { backend_.set_profile(nullptr); }

  template <class Step>
  auto time(const Step& step) {
    backend_.set_profile(wanted_ && steps_++ > 0 ? &profile_ : nullptr);
    const Profile::Scope scope(backend_.profile(), "the rest");
    auto result = step();
    backend_.set_profile(nullptr);
    return result;
  }

  void say(Log& log) const;

 private:
  Backend& backend_;
  bool wanted_;
  int64_t steps_ = 0;
  Profile profile_;
};

}  // namespace megatrain
