#include "app/scale/study.hpp"

#include <cmath>

#include "app/output/chart.hpp"

namespace megatrain {
namespace {

/// `trial` is one of the study's that was timed.
double ideal_speed(const Study& study, const Trial& trial) {
  const Trial& fewest = *std::ranges::find_if(study.trials, &Trial::is_timed);
  return fewest.speed() * static_cast<double>(trial.ranks) / static_cast<double>(fewest.ranks);
}

std::string table_row(const Study& study, const Trial& trial) {
  const std::string size = fmt::format("{:>6}  {:>9}", fmt::to_string(fmt::group_digits(trial.ranks)), trial.sequences);
  if (!trial.is_timed()) return fmt::format("{}  skipped. {}\n", size, trial.skipped);
  const StepSplit& time = trial.time;
  const auto percent = [](double part, double whole) { return fmt::format("{:.0f}%", 100 * part / whole); };
  return fmt::format("{}  {:>8.3f}  {:>9.3f}  {:>11}  {:>10}  {:>4}  {:>7}  {:>5}  {:>4}  {}\n", size, time.seconds,
                     trial.predicted_seconds, fmt::to_string(fmt::group_digits(std::llround(trial.speed()))),
                     percent(trial.speed(), ideal_speed(study, trial)), percent(trial.mfu, 1),
                     percent(time.compute(), time.seconds), percent(time.communication, time.seconds),
                     percent(time.data, time.seconds), trial.layout);
}

std::string in_quotes(std::string_view text) {
  std::string field = "\"";
  for (const char c : text) field.append(c == '"' ? 2 : 1, c);
  return field + '"';
}

/// Each column's name and value.
std::vector<std::pair<std::string_view, std::string>> csv_row(const Study& study, const Trial& trial) {
  const auto figure = [&](double value) { return trial.is_timed() ? fmt::format("{:.6g}", value) : ""; };
  const double ideal = trial.is_timed() ? ideal_speed(study, trial) : 0;
  return {{"study", std::string(study.name)},
          {"ranks", fmt::to_string(trial.ranks)},
          {"sequences", fmt::to_string(trial.sequences)},
          {"tokens_per_second", figure(trial.speed())},
          {"predicted_tokens_per_second", figure(trial.predicted_speed())},
          {"ideal_tokens_per_second", figure(ideal)},
          {"efficiency", figure(trial.speed() / ideal)},
          {"mfu", figure(trial.mfu)},
          {"seconds", figure(trial.time.seconds)},
          {"predicted_seconds", figure(trial.predicted_seconds)},
          {"compute_seconds", figure(trial.time.compute())},
          {"communication_seconds", figure(trial.time.communication)},
          {"data_seconds", figure(trial.time.data)},
          {"threads", fmt::to_string(trial.threads)},
          {"micro_tokens", fmt::to_string(trial.micro_tokens)},
          {"memory_bytes", fmt::to_string(trial.memory_bytes)},
          {"layout", in_quotes(trial.layout)},
          {"skipped", in_quotes(trial.skipped)}};
}

Chart chart_of(const Study& study) {
  using enum Chart::Line;
  Chart chart{study.title, {"ranks", Chart::Scale::logarithmic}, {"tokens a second", Chart::Scale::logarithmic}};
  Chart::Series measured{"measured", {}, marked}, predicted{"predicted", {}, dashed}, ideal{"ideal", {}, dotted};
  for (const Trial& trial : study.trials) {
    if (!trial.is_timed()) continue;
    const double ranks = chart.x.ticks.emplace_back(static_cast<double>(trial.ranks));
    measured.points.push_back({ranks, trial.speed()});
    predicted.points.push_back({ranks, trial.predicted_speed()});
    ideal.points.push_back({ranks, ideal_speed(study, trial)});
  }
  chart.series = {measured, predicted, ideal};
  return chart;
}

}  // namespace

std::string as_table(std::span<const Study> studies) {
  std::string text;
  for (const Study& study : studies) {
    text += fmt::format("{}{}\n", text.empty() ? "" : "\n", study.title);
    text += " ranks  sequences   seconds  predicted     tokens/s  efficiency   MFU  compute  comm.  data  layout\n";
    for (const Trial& trial : study.trials) text += table_row(study, trial);
  }
  return text;
}

std::string as_csv(std::span<const Study> studies) {
  std::string text;
  const auto end_line = [&] { text.back() = '\n'; };
  for (const auto& [name, value] : csv_row({}, {})) text += fmt::format("{},", name);
  end_line();
  for (const Study& study : studies) {
    for (const Trial& trial : study.trials) {
      for (const auto& [name, value] : csv_row(study, trial)) text += value + ',';
      end_line();
    }
  }
  return text;
}

std::string as_svg(std::span<const Study> studies) {
  std::vector<Chart> charts;
  for (const Study& study : studies) charts.push_back(chart_of(study));
  return render_svg(charts);
}

}  // namespace megatrain
