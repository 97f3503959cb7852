#include "app/commands/commands.hpp"
#include "app/output/progress.hpp"
#include "app/run/saved_model.hpp"
#include "core/cpu/threads.hpp"
#include "core/precision_names.hpp"
#include "io/hub/hub_config.hpp"
#include "io/hub/pending_folder.hpp"
#include "io/hub/weight_export.hpp"
#include "io/sampling/framing.hpp"
#include "parallel/cores.hpp"

namespace megatrain {
namespace {

SharedTokenizer tokenizer_to_export(const SavedModel& saved, Log& log) {
  try {
    const auto [target, source] = saved.tokenizers();
    if (!target) log.say("The model has no tokenizer, so the folder will have none.");
    if (!source) return target;
    log.say("Warning: the folder will have no tokenizer, as it cannot hold one for each language.");
  } catch (const InputError& error) {
    log.say("Warning: {} Copy the tokenizer's files to the new folder yourself.", error.what());
  }
  return nullptr;
}

bool overrides(const SpecialIds& model, const SpecialIds& tokenizer) {
  return std::ranges::any_of(std::array{&SpecialIds::begin, &SpecialIds::end, &SpecialIds::mask}, [&](auto role) {
    return model.*role >= 0 && tokenizer.*role >= 0 && model.*role != tokenizer.*role;
  });
}

void save_tokenizer(const Tokenizer& tokenizer, const ModelConfig& model, const fs::path& folder) {
  Frame frame = training_frame(model.objective, model.special, &tokenizer);
  if (model.objective == Objective::causal) frame.after.clear();  // a prompt is not a finished document
  tokenizer.save(folder, frame);
}

}  // namespace

void export_model(const Group& world, const ExportOptions& options, Log& log) {
  if (options.shard_bytes < 1)
    throw InputError("--shard-bytes {} will not do. It must be at least 1.", options.shard_bytes);
  if (options.folder.empty()) throw InputError("DIR is empty. Name the folder to write.");
  const Threads threads(share_cores(world.node()).threads);
  const SavedModel saved(world, options.model);
  for (const std::string& note : saved.notes()) log.say("{}", note);
  saved.require_head("export");
  const ModelConfig model = saved.config_as_trained();
  const DType dtype = precision_named(options.dtype);
  const WeightExport job{model, transformers_form(model, saved.path().string()), dtype, options.shard_bytes};

  std::optional<PendingFolder> pending;
  std::string folder;
  world.on_root([&] {
    const fs::path& path = pending.emplace(options.folder).path();
    const SharedTokenizer tokenizer = tokenizer_to_export(saved, log);
    if (tokenizer) save_tokenizer(*tokenizer, model, path);
    replace_file(path / "config.json",
                 write_hub_config(job.form, dtype, tokenizer && overrides(model.special, tokenizer->special())));
    if (model.objective != Objective::masked) {
      const std::string& given = saved.generation_config();
      replace_file(path / "generation_config.json", given == "{}" ? write_generation_config(job.form) : given);
    }
    folder = path.string();
  });
  world.broadcast(folder);

  ProgressBar bar(log);
  saved.with_reader(log, [&](ReadParameter read) {
    export_weights(world, folder, job, read, [&](double done) { bar.show(done, done, "exporting"); });
  });
  world.on_root([&] { pending->commit(); });
  log.say("Exported {} to {}, in {}.", saved.path().string(), options.folder, options.dtype);
}

}  // namespace megatrain
