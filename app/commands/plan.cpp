#include "app/commands/plan.hpp"

#include "app/config/field.hpp"
#include "app/config/resolve.hpp"
#include "app/output/progress.hpp"
#include "app/output/summary.hpp"
#include "app/plan/machine_file.hpp"
#include "app/plan/report.hpp"
#include "app/plan/scaling_chart.hpp"
#include "app/plan/this_machine.hpp"
#include "app/plan/workloads.hpp"
#include "core/cpu/instruction_set.hpp"
#include "core/cpu/threads.hpp"

namespace megatrain {
namespace {

constexpr int64_t most_ranks = 1 << 20;
constexpr int64_t most_converted_bytes = 64 << 20;
constexpr size_t layouts_shown = 5;

/// The run's own data where it is at hand. Otherwise samples of full length stand in, if the vocabulary is known.
std::unique_ptr<RunData> open_data(const Group& world, Config& config, Log& log) {
  std::string absence;
  if (world.is_root()) absence = fmt::to_string(fmt::join(missing_inputs(config), "\n"));
  world.broadcast(absence);
  if (!absence.empty() && config.model.vocab == 0)
    throw InputError("{}\nTo plan without the data, set model.vocab.", absence);
  const auto drop_other_splits = [&] { config.data.valid = config.data.test = {}; };
  if (!absence.empty()) {
    log.say("Warning: {}", absence);
    drop_other_splits();
  }
  bool has_data = world.is_root() && missing_inputs(config).empty();
  world.broadcast(has_data);
  try {
    config.data.most_converted_bytes = most_converted_bytes;
    if (has_data) return std::make_unique<RunData>(world, config, log);
    config.data.tokenizer = {};
  } catch (const NotConverted& error) {
    log.say("Warning: {}", error.what());
  }
  log.say("Note: this plan takes every sample to be {} tokens long{}.", config.sampling.seq_len,
          config.given("run.epochs") ? ", and cannot tell how many steps run.epochs comes to" : "");
  config.data.train = {DataSource{}};
  drop_other_splits();
  config.data.valid_fraction = config.data.test_fraction = 0;
  Log silent(false);
  return std::make_unique<RunData>(world, config, silent);
}

void require_place_for_chart(const fs::path& file) {
  if (lower_case(file.extension().string()) != ".svg") throw InputError("--chart {} must end in .svg.", file.string());
  require_writable_folder(fs::absolute(file).parent_path(), "the folder of --chart");
}

int64_t ranks_to_plan(const Group& world, const Config& config, const PlanOptions& options) {
  const Layout& layout = config.parallel;
  const int64_t fewest =
      layout.tensor * layout.pipeline * (layout.zero > 0 ? std::max<int64_t>(layout.zero_shards, 1) : 1);
  const int64_t ranks = options.ranks.value_or(world.size() > 1 || config.auto_layout ? world.size() : fewest);
  if (ranks < 1 || ranks > most_ranks)
    throw InputError("--ranks is {}, and must be from 1 to {}.", ranks, fmt::group_digits(most_ranks));
  return ranks;
}

void say_warnings(Log& log, const Config& config, const Layout& layout, const Allocation& allocation) {
  const bool spans_nodes = allocation.nodes() > 1 && allocation.ranks_per_node % layout.tensor != 0;
  warn_of_layout(log, layout.data_ranks(allocation.ranks), config.batch.sequences, spans_nodes);
  if (allocation.devices_a_rank < 1) {
    log.say("Warning: {} share the {} of {}. For another machine, give --machine {} or a file.",
            counted(allocation.ranks, "rank"),
            counted(allocation.nodes() * allocation.machine.devices_per_node, "core"), allocation.machine.name,
            built_in_machine_names());
  }
}

/// The machine that auto would choose a layout for, and the one to give times for.
std::pair<Machine, Machine> machines_to_plan(const Group& world, const Group& node, const CoreShare& cores,
                                             const Config& config, const PlanOptions& options) {
  if (!options.machine.empty() || !config.machine.empty()) {
    const Machine machine =
        options.machine.empty() ? load_machine(world, config) : load_machine(world, options.machine);
    return {machine, machine};
  }
  world.together([] { require_instruction_set(); });
  const RankDevice device(world, node, config.run.device);
  const Launch launch{world, node, cores, device};
  return {nominal_machine(launch),
          measured_machine(launch, std::array{config.run.precision.value_or(device.best_precision)}, 0.5)};
}

}  // namespace

void plan(const Group& world, ConfigSource source, const PlanOptions& options, Log& log) {
  if (!options.chart.empty()) world.on_root([&] { require_place_for_chart(options.chart); });
  source.needs_data = false;
  Config config = load_config(world, source);
  const int64_t ranks = ranks_to_plan(world, config, options);
  const Group node = world.node();
  const CoreShare cores = share_cores(node);
  const Threads threads(cores.threads);
  const std::pair<Machine, Machine> machines = machines_to_plan(world, node, cores, config, options);
  const bool was_synthetic = std::ranges::all_of(config.data.train, &DataSource::is_synthetic);
  const std::unique_ptr<RunData> data = open_data(world, config, log);
  require_micro_tokens(config, data->longest_sample());
  const bool has_epochs = was_synthetic || !config.data.train.front().is_synthetic();
  if (has_epochs) resolve_length(config, data->train().size(), {});

  world.on_root([&] {
    const auto& [nominal, timed] = machines;
    Planner planner = make_planner(config, *data, timed, ranks);
    const std::vector<Prediction> best = planner.best(layouts_shown);
    Layout layout = config.parallel;
    if (config.auto_layout) {
      const bool is_found = nominal.name == timed.name && !best.empty();
      layout = is_found ? best.front().layout : make_planner(config, *data, nominal, ranks).best_or_leanest();
    } else {
      try {
        require_layout(config, static_cast<int>(ranks));
      } catch (const InputError& error) {
        if (best.empty()) throw;
        throw InputError("{}\nThe best is: {}", error.what(), as_overrides(best.front().layout, config));
      }
    }
    say_warnings(log, config, layout, planner.allocation());
    const PlanReport report{config, planner, config.run.steps, planner.predict(layout), best};
    fmt::print("{}", options.json ? report.as_json() : report.as_text());
    if (!options.chart.empty()) replace_file(options.chart, draw_predicted_scaling(config, planner));
  });
}

}  // namespace megatrain
