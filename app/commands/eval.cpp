#include "app/commands/commands.hpp"
#include "app/config/changes.hpp"
#include "app/run/evaluation.hpp"
#include "app/run/run_folder.hpp"
#include "io/checkpoint/checkpoint.hpp"
#include "io/metrics/metrics_log.hpp"

namespace megatrain {

void eval(const Group& world, const ConfigSource& source, const std::string& split, Log& log) {
  Job job(world, load_config(world, source), false, log);
  const Sampler& documents = split == "test" ? job.data.test() : job.data.valid();
  if (documents.size() == 0) {
    throw InputError("{0}: the {1} split is empty. Set data.{1} or data.{1}_fraction.", job.config.file, split);
  }

  // Any file may be scored. But a changed split of the training file may hold proteins that were trained on.
  Config& config = job.config;
  config.data.changed_ok |= !job.data.is_held_out(documents);
  int64_t step = 0;
  const CheckpointFolder folder(config.run.dir);
  const bool found =
      use_newest_checkpoint(world, folder, OnDamage::skip, log, [&](const fs::path& path, const RunState& saved) {
        Changes changes(config, job.data.fingerprint(), saved);
        if (job.data.fingerprint() == saved.data_fingerprint)
          changes.data.clear();  // other crops or masks leak nothing
        changes.require_same_run(config, path);
        load_tensors(world, path, job.devices.backend(), job.replica.parameters().state());
        step = saved.step;
      });
  if (!found) throw InputError("{}: there is no sound checkpoint to evaluate. Train first.", folder.path().string());
  job.replica.parameters().adopt_masters();

  const Score score = Evaluator(job).score(documents, documents.size(), log);
  const std::string loss = split + "_loss";
  const std::string targets = split + "_targets";
  std::string line;
  format_metrics(step, std::array{Metric{loss, score.loss}, Metric{targets, score.targets}}, line);
  if (world.is_root()) fmt::print("{}", line);
}

}  // namespace megatrain
