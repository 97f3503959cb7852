#pragma once

#include <span>
#include <variant>

#include "io/metrics/event_file.hpp"

namespace megatrain {

struct Metric {
  std::string_view name;  ///< a plain identifier
  std::variant<int64_t, double> value;
};

/// Appends one line of JSON to `line`. Numbers keep their full precision, and one that is not finite is null.
void format_metrics(int64_t step, std::span<const Metric> metrics, std::string& line);

/// A run folder's metrics.jsonl and TensorBoard events.
class MetricsLog {
 public:
  /// Drops the lines of the steps after `last_step`, which are about to run again.
  MetricsLog(const fs::path& run_folder, int64_t last_step);

  void write(int64_t step, std::span<const Metric> metrics);

 private:
  OutputFile lines_;
  EventFile events_;
  std::string line_;
};

}  // namespace megatrain
