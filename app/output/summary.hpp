#pragma once

#include "app/run/job.hpp"

namespace megatrain {

/// The few lines that start a training job: where it runs, the model, the data and the schedule.
void say_summary(Log& log, const Job& job);

void warn_of_layout(Log& log, int64_t data_ranks, int64_t sequences, bool tensor_spans_nodes);

/// Such as "1.5 GiB".
std::string format_bytes(int64_t bytes);
/// Such as "weights 1.0 GiB, gradients 2.0 GiB, ...".
std::string itemize(const MemoryPlan& memory);
/// Such as "data 4 x tensor 2, ZeRO-1".
std::string describe_layout(const Layout& layout, int64_t ranks);
std::string describe_model(const Config& config, int64_t parameters);

}  // namespace megatrain
