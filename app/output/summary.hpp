#pragma once

#include "app/run/job.hpp"

namespace megatrain {

/// The few lines that start a training job: where it runs, the model, the data and the schedule.
void say_summary(Log& log, const Job& job);

/// Such as "1.5 GiB".
std::string format_bytes(int64_t bytes);

}  // namespace megatrain
