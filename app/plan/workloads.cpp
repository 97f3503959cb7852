#include "app/plan/workloads.hpp"

#include "app/config/tables/tables.hpp"
#include "core/precision_names.hpp"

namespace megatrain {

Workload describe_workload(const Config& config, const RunData& data, DType precision, bool training) {
  return {.replica = {.model = config.model,
                      .precision = precision,
                      .training = training,
                      .seed = {static_cast<uint64_t>(config.run.seed)},
                      .micro_tokens = config.batch.micro_tokens,
                      .longest = data.longest_segment(),
                      .most_samples = config.batch.sequences,
                      .optimizer = config.optimizer,
                      .loss = config.loss},
          .longest_sample = data.longest_sample(),
          .saves_from_copy = config.checkpoint.background};
}

FirstSamples first_samples(const Sampler& train) {
  constexpr int64_t enough_samples = 512, enough_tokens = 1 << 19;
  int64_t count = 0, tokens = 0;
  while (count < enough_samples && tokens < enough_tokens) tokens += train.lengths(count++).tokens();
  return {count, static_cast<double>(tokens) / static_cast<double>(count)};
}

Planner make_planner(const Config& config, const RunData& data, const Machine& machine, int64_t ranks) {
  const DType precision = config.run.precision.value_or(machine.precision);
  if (!machine.speeds.contains(precision)) {
    throw InputError("{}: run.precision = \"{}\", which {} cannot compute in. Use \"{}\" or \"auto\".",
                     config.where("run.precision"), name_of(precision), machine.name, name_of(machine.precision));
  }
  Workload workload = describe_workload(config, data, precision, true);
  const FirstSamples first = first_samples(data.train());
  workload.mean_tokens = first.mean_tokens;
  for (int64_t number = 0; number < first.count; ++number) {
    Sample sample;
    data.train().fill(number, sample);
    workload.add(std::move(sample));
  }
  return {std::move(workload), {machine, ranks}};
}

std::vector<std::pair<std::string, std::string>> layout_settings(const Layout& layout) {
  Config config;
  config.parallel = layout;
  std::vector<std::pair<std::string, std::string>> settings;
  for (const Key& key : parallel_keys(config)) {
    if (key.name != "parallel.layout" && key.name != "parallel.machine")
      settings.emplace_back(key.name_in_table(), key.field.write());
  }
  return settings;
}

std::string as_overrides(const Layout& layout, const Config& config) {
  const auto wanted = layout_settings(layout), usual = layout_settings({}), given = layout_settings(config.parallel);
  std::vector<std::string> words;
  if (config.auto_layout) words.emplace_back("parallel.layout=manual");
  for (size_t i = 0; i < wanted.size(); ++i) {
    auto [name, value] = wanted[i];
    const bool follows = name == "chunks" && layout.schedule == PipelineSchedule::interleaved;
    if (name != "tensor" && !follows && wanted[i] == usual[i] && wanted[i] == given[i]) continue;
    std::erase(value, '"');
    words.push_back(fmt::format("parallel.{}={}", name, value));
  }
  return fmt::to_string(fmt::join(words, " "));
}

}  // namespace megatrain
