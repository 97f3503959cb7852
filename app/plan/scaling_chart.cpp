#include "app/plan/scaling_chart.hpp"

#include "app/output/chart.hpp"

namespace megatrain {
namespace {

constexpr size_t most_points = 7;

}  // namespace

std::string draw_predicted_scaling(const Config& config, const Planner& whole) {
  std::vector<double> counts;
  for (int64_t ranks = whole.allocation().ranks; ranks > 0 && counts.size() < most_points; ranks /= 2)
    counts.insert(counts.begin(), static_cast<double>(ranks));
  const Chart::Axis axis{"ranks", Chart::Scale::logarithmic, counts};
  const std::string title = fmt::format("Predicted for {}", whole.allocation().machine.name);
  const std::vector<Chart::Series> series{{"the config's layout", {}, Chart::Line::dashed}, {"the best layout"}};
  std::array charts{Chart{title, axis, {"tokens a second", Chart::Scale::logarithmic}, series},
                    Chart{title, axis, {"MFU, %", Chart::Scale::from_zero}, series}};

  for (const double ranks : counts) {
    Planner planner(whole.workload(), {whole.allocation().machine, static_cast<int64_t>(ranks)});
    const auto add = [&](size_t line, const Prediction& prediction) {
      if (!prediction.fits()) return;
      charts[0].series[line].points.push_back({ranks, prediction.tokens_a_second});
      charts[1].series[line].points.push_back({ranks, 100 * prediction.mfu});
    };
    const Layout& own = config.parallel;
    const int64_t count = planner.allocation().ranks;
    if (!config.auto_layout && own.divides(count) && own.shards_divide(count)) add(0, planner.predict(own));
    for (const Prediction& best : planner.best(1)) add(1, best);
  }
  for (Chart& chart : charts) std::erase_if(chart.series, [](const Chart::Series& one) { return one.points.empty(); });
  return render_svg(charts);
}

}  // namespace megatrain
