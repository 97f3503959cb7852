#include <fmt/ranges.h>

#include <charconv>

#include "app/commands/commands.hpp"
#include "app/config/changes.hpp"
#include "app/run/rewind.hpp"
#include "app/run/run_data.hpp"
#include "core/cpu/threads.hpp"
#include "parallel/cores.hpp"

namespace megatrain {
namespace {

Range parse_steps(std::string_view text) {
  const auto number = [](std::string_view digits) {
    int32_t value = 0;
    const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), value);
    return end == digits.data() + digits.size() ? int64_t{value} : 0;
  };
  const size_t colon = text.find(':');
  const int64_t first = number(text.substr(0, colon));
  const int64_t last = colon == std::string_view::npos ? first : number(text.substr(colon + 1));
  if (first < 1 || last < first)
    throw InputError("--steps {} is not a range of steps. Write FIRST:LAST, counted from 1, such as 1:10.", text);
  return {first, last - first + 1};
}

}  // namespace

void batches(const Group& world, const ConfigSource& source, const std::string& steps, Log& log) {
  const Range range = parse_steps(steps);
  Config config = load_config(world, source);
  const Threads threads(share_cores(world.node()).threads);
  const RunData data(world, config, log);

  // A run's batch size may have changed on the way. Asking about its past steps at another size means a new run.
  RunState state;
  use_checkpoint_to_resume(world, config, OnDamage::skip, log, [&](const fs::path&, const RunState& saved) {
    const bool same_size = saved.batch_sizes.back().sequences == config.batch.sequences;
    if (Changes(config, data.fingerprint(), saved).is_same_run(config) && (same_size || range.first > saved.step))
      state = saved;
  });
  state.continue_with(config.batch.sequences);

  world.on_root([&] {
    const Sampler& sampler = data.train();
    Sample sample;
    for (int64_t step = range.first; step < range.end(); ++step) {
      const Range numbers = state.samples_of(step);
      for (int64_t number = numbers.first; number < numbers.end(); ++number) {
        sampler.fill(number, sample);
        fmt::print(R"({{"step": {}, "input": {}, "labels": {})", step, sample.input, sample.labels);
        if (!sample.source.empty()) fmt::print(R"(, "source": {})", sample.source);
        if (!sample.segments.empty()) fmt::print(R"(, "segments": {})", sample.segments);
        fmt::print("}}\n");
      }
    }
  });
}

}  // namespace megatrain
