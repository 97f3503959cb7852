#include <cmath>

#include "app/config/resolve.hpp"
#include "app/config/tables/tables.hpp"
#include "app/output/progress.hpp"
#include "app/plan/machine_file.hpp"
#include "core/model/pass.hpp"

namespace megatrain {
namespace {

constexpr int64_t most_stages = 1024;

Field machine_name(std::string& member) {
  return {fmt::format("{}, or a file", built_in_machine_names()),
          [&member](const toml::node& node, const fs::path& base) {
            member = lower_case(node.value_or(std::string_view()));
            if (is_built_in_machine(member)) return true;
            fs::path file;
            const bool is_path = path(file).read(node, base);
            member = file.string();
            return is_path;
          },
          [&member] { return member.empty() ? "" : toml_string(member); }, true};
}

/// The tensor and pipeline sizes that fit the model and the ranks, and differ least from those asked for.
std::string nearest_grids(const Config& config, int ranks) {
  const Layout& asked = config.parallel;
  const auto fits = [&](int64_t tensor, int64_t pipeline) {
    return ranks % (tensor * pipeline) == 0 && tensor_fault(config.model, tensor).empty();
  };
  if (asked.pipeline == 1) return "tensor " + those_that(ranks, [&](int64_t tensor) { return fits(tensor, 1); });

  const auto gap = [](int64_t a, int64_t b) {
    return std::abs(std::log(static_cast<double>(a) / static_cast<double>(b)));
  };
  std::vector<std::pair<double, std::string>> grids;
  for (int64_t tensor = 1; tensor <= ranks; ++tensor) {
    for (int64_t pipeline = 1; pipeline <= std::min(ranks / tensor, most_stages); ++pipeline) {
      if (!fits(tensor, pipeline)) continue;
      grids.emplace_back(gap(tensor, asked.tensor) + gap(pipeline, asked.pipeline),
                         fmt::format("tensor {} x pipeline {}", tensor, pipeline));
    }
  }
  std::ranges::sort(grids);
  std::string nearest = grids.front().second;
  for (size_t i = 1; i < std::min<size_t>(grids.size(), 4); ++i) nearest += ", " + grids[i].second;
  return nearest;
}

}  // namespace

std::vector<Key> parallel_keys(Config& c) {
  using enum OnChange;
  Layout& layout = c.parallel;
  // clang-format off
  return {
    {"parallel.layout", choice(c.auto_layout, {{"manual", false}, {"auto", true}}), "\"manual\"", nothing,
     "With auto, each job takes the planner's best values of the keys from tensor to offload, in place of any given."},
    {"parallel.machine", machine_name(c.machine), Derived{"the nearest built-in one"}, nothing,
     "What auto plans for, and what MFU is a share of. See docs/planning.md."},
    {"parallel.tensor", integer(layout.tensor, 1, 4096), "1", report,
     "Ranks that split each layer. It must divide the query heads and the key and value heads."},
    {"parallel.pipeline", integer(layout.pipeline, 1, most_stages), "1", report,
     "Ranks that share out the layers. tensor x pipeline must divide the ranks; the rest is data parallelism."},
    {"parallel.schedule",
     choice(layout.schedule, {{"1f1b", PipelineSchedule::one_f_one_b}, {"interleaved", PipelineSchedule::interleaved},
                              {"zero-bubble", PipelineSchedule::zero_bubble}}), "\"1f1b\"", report,
     "The order of a pipeline's work. The later ones leave less idle time, and take more messages or memory."},
    {"parallel.chunks", integer(layout.chunks, 1, 64), Derived{"2 if interleaved, else 1"}, report,
     "Runs of layers on each pipeline rank. More than one interleaves any schedule."},
    {"parallel.zero", integer(layout.zero, 0, 3), "1", report,
     "The ZeRO stage. Data ranks share out the optimizer's state from 1, gradients from 2, and weights at 3."},
    {"parallel.zero_shards", integer(layout.zero_shards, 0, 1 << 20), "0", report,
     "Data ranks that share one copy of what ZeRO shares out. It must divide them; 0 is all of them."},
    {"parallel.recompute",
     choice(layout.recompute, {{"none", Recompute::none}, {"selective", Recompute::selective},
                               {"full", Recompute::full}}), "\"none\"", report,
     "What the backward pass computes again, to keep fewer activations: nothing, the feed-forward activation, or each layer."},
    {"parallel.offload", boolean(layout.offload), "false", report,
     "Keep saved activations in host memory, to spare a GPU's."},
  };
  // clang-format on
}

void resolve_parallel(Config& config, Rules& rules) {
  Layout& layout = config.parallel;
  if (!config.given("parallel.chunks")) layout.chunks = layout.schedule == PipelineSchedule::interleaved ? 2 : 1;
  rules.require(layout.pipeline * layout.chunks <= most_stages, "parallel.pipeline",
                "parallel.pipeline = {} x parallel.chunks = {} is more than {} stages. Lower either.", layout.pipeline,
                layout.chunks, most_stages);
}

void require_layout(const Config& config, int ranks) {
  const Layout& layout = config.parallel;
  const auto refuse = [&](const std::string& key, const std::string& fault, const std::string& fitting) {
    throw InputError("{}: {}.\nOn {} these fit: {}.", config.where(key), fault, counted(ranks, "rank"), fitting);
  };
  const std::string tensor = fmt::format("parallel.tensor = {}", layout.tensor);
  if (const std::string fault = tensor_fault(config.model, layout.tensor); !fault.empty())
    refuse("parallel.tensor", tensor + " " + fault, nearest_grids(config, ranks));

  const int64_t copy = layout.tensor * layout.pipeline;
  if (!layout.divides(ranks)) {
    const std::string pipeline = fmt::format("parallel.pipeline = {}", layout.pipeline);
    const std::string sizes = layout.pipeline == 1 ? tensor
                              : layout.tensor == 1
                                  ? pipeline
                                  : fmt::format("{} x {} takes {} ranks, which", tensor, pipeline, copy);
    refuse(layout.pipeline == 1 ? "parallel.tensor" : "parallel.pipeline",
           fmt::format("{} does not divide the number of ranks, {}", sizes, ranks), nearest_grids(config, ranks));
  }

  if (!layout.shards_divide(ranks)) {
    const int64_t data = layout.data_ranks(ranks);
    refuse("parallel.zero_shards",
           fmt::format("parallel.zero_shards = {} does not divide the number of data ranks, {} ({} over tensor {} x "
                       "pipeline {})",
                       layout.zero_shards, data, counted(ranks, "rank"), layout.tensor, layout.pipeline),
           "zero_shards " + those_that(data, [&](int64_t shards) { return data % shards == 0; }));
  }
}

}  // namespace megatrain
