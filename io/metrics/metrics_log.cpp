#include "io/metrics/metrics_log.hpp"

#include <fmt/format.h>

#include <cmath>
#include <fstream>
#include <nlohmann/json.hpp>

namespace megatrain {
namespace {

/// Cuts the file after the last whole line that belongs to the run so far.
fs::path rewound(const fs::path& path, int64_t last_step) {
  std::ifstream file(path, std::ios::binary);
  if (!file) return path;
  int64_t kept = 0;
  for (std::string line; std::getline(file, line) && !file.eof();) {
    const auto record = nlohmann::json::parse(line, nullptr, false);
    if (!record.contains("step") || !record["step"].is_number()) continue;
    if (record["step"] > last_step) break;
    kept = file.tellg();
  }
  fs::resize_file(path, kept);
  return path;
}

double as_real(const Metric& metric) {
  return std::visit([](auto value) { return static_cast<double>(value); }, metric.value);
}

}  // namespace

void format_metrics(int64_t step, std::span<const Metric> metrics, std::string& line) {
  const auto out = std::back_inserter(line);
  fmt::format_to(out, R"({{"step": {})", step);
  for (const Metric& metric : metrics) {
    fmt::format_to(out, R"(, "{}": )", metric.name);
    if (std::isfinite(as_real(metric))) {
      std::visit([&](auto value) { fmt::format_to(out, "{}", value); }, metric.value);
    } else {
      line += "null";
    }
  }
  line += "}\n";
}

MetricsLog::MetricsLog(const fs::path& run_folder, int64_t last_step)
    : lines_(rewound(run_folder / "metrics.jsonl", last_step)), events_(run_folder, last_step + 1) {}

void MetricsLog::write(int64_t step, std::span<const Metric> metrics) {
  line_.clear();
  format_metrics(step, metrics, line_);
  lines_.write(line_);
  lines_.flush();
  for (const Metric& metric : metrics) {
    if (std::isfinite(as_real(metric))) events_.add_scalar(step, metric.name, as_real(metric));
  }
  events_.flush();
}

}  // namespace megatrain
