#include "app/plan/report.hpp"

#include <cmath>
#include <nlohmann/json.hpp>

#include "app/output/progress.hpp"
#include "app/output/summary.hpp"
#include "app/plan/workloads.hpp"
#include "core/model/stage.hpp"
#include "core/precision_names.hpp"

namespace megatrain {
namespace {

int64_t count_parameters(const ModelConfig& model) {
  int64_t count = 0;
  for (const Parameter& parameter : describe_parameters(model)) count += parameter.size();
  return count;
}

std::string format_seconds(double seconds) {
  return fmt::format("{:.{}f} s", seconds, seconds > 0 && seconds < 0.1 ? 4 : seconds < 10 ? 3 : 1);
}

nlohmann::ordered_json figures_of(const Prediction& prediction, int64_t parameters) {
  nlohmann::ordered_json object;
  for (const auto& [name, value] : layout_settings(prediction.layout)) object[name] = nlohmann::json::parse(value);
  object.update({{"parameters", parameters},
                 {"micro_tokens", prediction.micro_tokens},
                 {"micro_batches", prediction.micro_batches},
                 {"memory_bytes", prediction.memory_bytes},
                 {"fits", prediction.fits()},
                 {"step_seconds", prediction.step.total()},
                 {"tokens_per_second", prediction.tokens_a_second},
                 {"mfu", prediction.mfu}});
  return object;
}

}  // namespace

std::string PlanReport::as_text() const {
  const Allocation& allocation = planner.allocation();
  const Workload& workload = planner.workload();
  std::string text;
  const auto line = [&](std::string_view label, const std::string& words) {
    text += fmt::format("{:<11}{}\n", label, words);
  };
  line("machine", fmt::format("{}: {} on {}, {}", allocation.machine.name, counted(allocation.ranks, "rank"),
                              counted(allocation.nodes(), "node"), name_of(workload.replica.precision)));
  line("model", describe_model(config, count_parameters(config.model)));
  line("layout", describe_layout(own.layout, allocation.ranks));
  if (config.auto_layout) line("", "auto chooses " + as_overrides(own.layout, {}));
  line("", fmt::format("a step of {} is {} micro-batch{} of up to {} a rank", counted(workload.sequences(), "sequence"),
                       own.micro_batches, own.micro_batches == 1 ? "" : "es", counted(own.micro_tokens, "token")));
  line("memory", fmt::format("{} on the fullest rank, which {} its {}", format_bytes(own.memory_bytes),
                             own.memory_bytes <= allocation.memory_a_rank ? "fits" : "DOES NOT FIT",
                             format_bytes(allocation.memory_a_rank)));
  line("", fmt::format("{}; program {}{}", itemize(own.memory), format_bytes(own.program_bytes),
                       own.copy_bytes > 0 ? ", copy for saving " + format_bytes(own.copy_bytes) : ""));
  if (!own.fits() && own.memory_bytes <= allocation.memory_a_rank)
    line("", "what it offloads DOES NOT FIT the host's memory");
  line("step", fmt::format("{}: compute {}, exposed communication {}, bubble {}", format_seconds(own.step.total()),
                           format_seconds(own.step.compute), format_seconds(own.step.communication),
                           format_seconds(own.step.bubble)));
  line("",
       fmt::format("{} tokens/s, MFU {:.1f}%", fmt::group_digits(std::llround(own.tokens_a_second)), 100 * own.mfu));
  if (const double seconds = static_cast<double>(steps) * own.step.total(); steps > 0) {
    const double node_hours = seconds / 3600 * static_cast<double>(allocation.nodes());
    line("run", fmt::format("{} take {}, or {} node-hours, without validation", counted(steps, "step"),
                            seconds > 172800 ? fmt::format("{:.1f} days", seconds / 86400) : format_duration(seconds),
                            node_hours < 100 ? fmt::format("{:.2f}", node_hours)
                                             : fmt::to_string(fmt::group_digits(std::llround(node_hours)))));
  }

  if (best.empty()) return text + "\nNo layout fits. Use more nodes, or a lower data.seq_len or batch.micro_tokens.\n";
  text += fmt::format("\n{:>10} {:>6} {:>10}  the best layouts, to add to the command\n", "step", "MFU", "memory");
  for (const Prediction& one : best) {
    text += fmt::format("{:>10} {:>5.1f}% {:>10}  {}\n", format_seconds(one.step.total()), 100 * one.mfu,
                        format_bytes(one.memory_bytes), as_overrides(one.layout, config));
  }
  return text;
}

std::string PlanReport::as_json() const {
  const Allocation& allocation = planner.allocation();
  const int64_t parameters = count_parameters(config.model);
  nlohmann::ordered_json object{{"machine", allocation.machine.name},
                                {"ranks", allocation.ranks},
                                {"nodes", allocation.nodes()},
                                {"precision", name_of(planner.workload().replica.precision)}};
  object.update(figures_of(own, parameters));
  object["capacity_bytes"] = allocation.memory_a_rank;
  object["memory"] = {{"weights", own.memory.weights},
                      {"gradients", own.memory.gradients},
                      {"optimizer", own.memory.optimizer},
                      {"activations", own.memory.activations.device_bytes()},
                      {"offloaded", own.memory.activations.host_bytes()},
                      {"program", own.program_bytes},
                      {"copy", own.copy_bytes}};
  object["step"] = {
      {"compute", own.step.compute}, {"communication", own.step.communication}, {"bubble", own.step.bubble}};
  const double seconds = steps > 0 ? static_cast<double>(steps) * own.step.total() : std::nan("");
  object["run_seconds"] = seconds;
  object["node_hours"] = seconds / 3600 * static_cast<double>(allocation.nodes());
  object["layouts"] = nlohmann::ordered_json::array();
  for (const Prediction& one : best) object["layouts"].push_back(figures_of(one, parameters));
  return object.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace) + '\n';
}

}  // namespace megatrain
